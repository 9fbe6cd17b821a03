"""Labels from a table of prices, checked before the fit.

It may import `tables` and `labels.dataset`.
"""
