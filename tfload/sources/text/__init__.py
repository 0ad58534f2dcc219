"""Text files, with one record a line."""
