"""Cores: the functions of the features that a fit learns.

It may import `maths`.
"""
