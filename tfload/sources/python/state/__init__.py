"""What a source holds besides its elements: its random generators, and whatever reading it may change."""
