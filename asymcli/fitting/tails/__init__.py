"""The limits and lines of asymptotic models."""
