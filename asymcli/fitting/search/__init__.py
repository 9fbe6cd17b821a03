"""The best of many small networks, for a few exact labels. It may import the rest of `fitting`."""
