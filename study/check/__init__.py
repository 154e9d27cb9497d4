"""The verdict on the gradient of any function: prove the formula, then see what rounding cost."""
