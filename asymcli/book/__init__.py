"""The P&L of a book of trades under many scenarios, from few calls of its pricer. It reads no file.

It may import `fitting`, `labels` and what those import.
"""
