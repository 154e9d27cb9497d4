"""The lines where two programs part, once it is decided that they do."""
