"""NumPy: arrays of our own classes, through which we replay and journal its operations."""
