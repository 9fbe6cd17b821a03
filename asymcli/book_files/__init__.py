"""A book's two tables, read and checked before the pricer is called. Each error names its file and row."""
