"""Labels from a table of prices, checked before the fit."""
