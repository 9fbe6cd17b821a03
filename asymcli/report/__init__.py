"""Figures and HTML from what a run stored."""
