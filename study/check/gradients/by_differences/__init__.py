"""Evidence from finite differences of the real function, where a replay can't be had."""
