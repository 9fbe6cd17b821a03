"""The surrogate that users call: a model behind its domain guard.

It may import `models` and all beneath it.
"""
