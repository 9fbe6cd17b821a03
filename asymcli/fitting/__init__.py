"""From labels to a surrogate: the choices of `auto`, the domain, and each core's fit.

It may import `labels`, `serving` and all beneath them.
"""
