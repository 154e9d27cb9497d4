"""What lies behind a FAIL: the mistake's name and its place. Nothing here changes an outcome."""
