"""What a fitted surrogate computes."""
