"""Forms: the small formulas that turn a core's output into a price.

It may import `maths` and `structure`.
"""
