"""PyTorch: one interceptor of its operations, with a handler each to widen and replay."""
