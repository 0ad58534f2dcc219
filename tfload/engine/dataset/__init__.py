"""The Dataset that the user gets, and what it remembers from one epoch to the next."""
