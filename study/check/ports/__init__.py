"""Whether two programs are the same mathematics, and the lines where they part."""
