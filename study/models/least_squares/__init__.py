"""Least squares: its three conventions, with their probes, diagnoses and implementations."""
