"""The P&L of a book of trades under many scenarios, from few calls of its pricer. It works on arrays.

It may import `fitting` and what that imports.
"""
