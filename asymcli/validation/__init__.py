"""Errors, arbitrage checks, timing and the verdict, as data.

It may import `labels`, `serving` and all beneath them.
"""
