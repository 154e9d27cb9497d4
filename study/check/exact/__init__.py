"""From recorded steps to balls: values and derivatives."""
