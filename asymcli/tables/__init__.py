"""CSV, Parquet and xlsx files, in and out.

It may import `core` and `system`.
"""
