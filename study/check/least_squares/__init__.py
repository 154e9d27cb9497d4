"""Holds one gradient function to the reference and, if it is wrong, says how."""
