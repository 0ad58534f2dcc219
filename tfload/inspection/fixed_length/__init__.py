"""Inspect files of fixed-length records."""
