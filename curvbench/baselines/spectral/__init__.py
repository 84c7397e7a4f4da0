"""Networks that work in a basis of functions."""
