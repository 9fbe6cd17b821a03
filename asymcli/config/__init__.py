"""From YAML and overrides to one checked config."""
