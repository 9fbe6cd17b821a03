"""Barrier options under Heston's model, by simulation.

It may import the base of `pricers`, and `numerics`.
"""
