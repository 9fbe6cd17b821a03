"""From YAML and overrides to one checked config.

It may import each stage's settings and checks, up to `validation`.
"""
