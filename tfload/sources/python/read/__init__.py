"""Running a source's code: where, how far ahead, and under what watch."""
