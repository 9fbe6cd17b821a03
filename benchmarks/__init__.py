"""Timings and comparisons; each module runs with `python -m benchmarks.<name>`."""
