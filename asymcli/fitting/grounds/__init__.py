"""Where labels give no grounds for a price or a Greek: holes, gaps in a grid, and inputs that move together.

It may import `labels`, `models` and the coordinates of `fitting`.
"""
