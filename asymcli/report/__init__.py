"""Figures and HTML from what a run stored.

It may import `runs` and all beneath it.
"""
