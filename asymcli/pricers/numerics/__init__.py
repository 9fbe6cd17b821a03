"""What the numerical pricers share.

It may import `core`, `maths` and `system`.
"""
