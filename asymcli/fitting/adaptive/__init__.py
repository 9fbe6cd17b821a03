"""Adaptive sampling as logic on arrays: where to label next, how many, and when to stop.

It calls no pricer and writes no file. It may import the rest of `fitting` and the layers above.
"""
