"""Resuming a fit at the very batch at which it was stopped."""
