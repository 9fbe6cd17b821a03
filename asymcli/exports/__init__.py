"""A model in other languages, traced from the code that predicts.

It may import `models` and all beneath it.
"""
