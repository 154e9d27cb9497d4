"""Evidence from running the code again in ball arithmetic. It can be a proof."""
