"""This process and those that it starts: their memory, their signals and their ends."""
