"""Everyday functions on cells, written in the few kinds of step that a tape has."""
