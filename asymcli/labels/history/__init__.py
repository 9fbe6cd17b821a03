"""`sampling: like`: from a table of the inputs' history to the cloud that is sampled."""
