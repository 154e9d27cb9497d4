"""A user's code: measurement its functions, calling them as written, and the process that runs them."""
