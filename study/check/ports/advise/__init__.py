"""Which known difference it is, and what to write in the call that ran."""
