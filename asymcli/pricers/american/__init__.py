"""American options, by their exercise boundary or a tree.

It may import the base of `pricers`, and `numerics`.
"""
