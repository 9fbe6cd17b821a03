"""The surrogate that users call: a model behind its domain guard.

It may import `exports` and all beneath it.
"""
