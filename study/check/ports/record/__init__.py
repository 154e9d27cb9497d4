"""A run of one program in float64, written down step by step. One file for each framework."""
