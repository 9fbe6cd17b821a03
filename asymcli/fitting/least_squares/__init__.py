"""A network's residuals, and the optimisers that reduce them.

It may import `models`, `labels` and the settings and coordinates of `fitting`.
"""
