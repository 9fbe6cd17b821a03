"""What the user declares, checked against the labels before it can shape a fit.

It may import the rest of `labels`, and all beneath it.
"""
