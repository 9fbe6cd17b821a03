"""European options from a characteristic function.

It may import the base of `pricers`.
"""
