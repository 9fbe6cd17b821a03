"""European options under rough volatility.

It may import the base of `pricers`, `fourier` and `numerics`.
"""
