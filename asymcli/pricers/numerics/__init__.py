"""What compiled pricers share.

It may import `core` and `maths`.
"""
