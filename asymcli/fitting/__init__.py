"""From labels to a surrogate."""
