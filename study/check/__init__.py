"""The checker of gradients, and the comparison of ports. docs/layout.md has the map."""
