"""Files whose records all have one size."""
