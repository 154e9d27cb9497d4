"""The machine that a run is on: its description, its GPU and its processes."""
