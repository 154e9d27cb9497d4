"""Where do JAX and PyTorch disagree, and which is right?"""
