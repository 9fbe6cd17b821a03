"""A vendor's file of quotes as a `Chain`.

It may import `core`, `tables`, and the chain and settings of `calibration`.
"""
