"""Turn a slow option pricer into a fast, validated surrogate."""

__version__ = "0.1.0"
