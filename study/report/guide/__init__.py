"""The guide for porters: an entry for each layer, optimiser and operation."""
