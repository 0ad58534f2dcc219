"""Inspect TFRecord files."""
