"""From a source to chunks of rows: which rows, in which order."""
