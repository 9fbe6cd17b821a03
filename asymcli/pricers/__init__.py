"""The slow pricers that a surrogate learns from."""
