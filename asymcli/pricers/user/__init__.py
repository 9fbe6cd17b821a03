"""The user's own function, called in worker processes.

It may import the base of `pricers`.
"""
