"""The truth that gradients are held to: exact arithmetic, and a proved rounding bound."""
