"""`tfload.Monitor`: how long training waits for its input, and what to change."""
