"""The limits and lines of asymptotic models.

It may import `models`, `labels` and the rest of `fitting`.
"""
