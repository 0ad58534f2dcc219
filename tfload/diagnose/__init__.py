"""Why training is slow, and what to set."""
