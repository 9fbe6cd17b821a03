"""Atomic files, tensors on disk, progress, and work mapped over processes or Dask.

It may import `core`.
"""
