"""CSV, Parquet and xlsx files, in and out."""
