"""Where labels support no price or Greek: empty regions, gaps in a grid, and inputs that move together."""
