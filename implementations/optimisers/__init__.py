"""Five rules for turning gradients into steps, each by hand, by Optax and by `torch.optim`.

Each takes `gradient`, a function of the weights, and the weights w to start from. It yields w after
every step, for as long as it is asked. No setting has a default, as the libraries' defaults differ.
"""
