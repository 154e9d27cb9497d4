"""A user's code: finding its functions, calling them as written, and the process that runs them."""
