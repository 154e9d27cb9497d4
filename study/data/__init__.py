"""From a file or a built-in data set to a `Problem`."""
