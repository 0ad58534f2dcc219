"""Long runs and faults, which are too slow for the tests. `make soak` runs them all."""
