"""The vocabulary: errors, sizes, boxes, quantities, roles, noise and error statistics.

It may import nothing else of ours.
"""
