"""Do deterministic work once, and keep its results on a disk."""
