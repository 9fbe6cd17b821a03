"""Training and test data, from a pricer or from a file."""
