"""What labels show of a product with levels and dates: how its axes move, and the claims that it holds."""
