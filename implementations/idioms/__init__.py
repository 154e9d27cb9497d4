"""The least-squares loss in other words, which one framework or the other runs more quickly."""
