"""Whether two programs are the same: measurements, and one pure function that decides."""
