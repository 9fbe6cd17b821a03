"""Formulas that run unchanged on floats, arrays and dual numbers, and finite differences.

It may import `core`.
"""
