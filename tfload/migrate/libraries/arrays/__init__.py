"""What NumPy has removed, refuses now, or computes in another way."""
