"""CSV, TSV and Parquet files, converted once to rows of fixed size. Only `layout` and `settings` need no pyarrow."""
