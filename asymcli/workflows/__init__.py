"""Each command as a plain function: the public API.

It may import everything but `cli`.
"""
