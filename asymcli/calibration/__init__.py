"""From market quotes to a run's parameters: forwards, vols, screening, the solve and its verification.

It may import all up to `serving`. Only `quotes/` reads a file.
"""
