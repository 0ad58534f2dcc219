"""Python 2's numbers: division, rounding, comparison and random draws."""
