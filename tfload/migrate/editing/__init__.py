"""Edits that many rules need: changing imports, redirecting names, and wrapping values in calls."""
