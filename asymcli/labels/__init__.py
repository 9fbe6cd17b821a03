"""Training and test data: sampling, labelling and the cache.

It may import `pricers`, `tables` and all beneath them.
"""
