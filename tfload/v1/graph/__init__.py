"""Reading the legacy graph, and cutting the per-example computation out of it."""
