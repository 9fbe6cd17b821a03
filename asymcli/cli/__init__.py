"""Arguments in, Rich out."""
