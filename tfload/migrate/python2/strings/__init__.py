"""Python 2's `str`, which held text and bytes, and the files that gave and took it."""
