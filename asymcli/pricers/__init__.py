"""The slow pricers: the base and the catalogue here, and a folder for each family.

It may import `core`, `maths`, `structure` and `system`.
"""
