"""Find a function's levels and dates by pricing along a few lines through its box."""
