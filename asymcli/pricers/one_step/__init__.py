"""Simulations in which one normal draw makes a path.

It may import the base of `pricers`.
"""
