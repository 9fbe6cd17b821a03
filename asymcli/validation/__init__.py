"""Errors, arbitrage checks, timing and the verdict, as data."""
