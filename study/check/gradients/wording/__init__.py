"""Findings in words. Nothing reads those words again."""
