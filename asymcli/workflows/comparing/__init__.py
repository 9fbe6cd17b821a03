"""What `compare` needs of its runs: how their configs differ, and points that are fair to them all."""
