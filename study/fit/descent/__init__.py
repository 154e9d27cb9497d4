"""Reaching w* with gradients alone: the forecast, the optimisers and the outcome."""
