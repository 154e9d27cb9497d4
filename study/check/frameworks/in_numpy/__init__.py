"""NumPy: an array of our own class to replay its operations, and stand-ins for its functions."""
