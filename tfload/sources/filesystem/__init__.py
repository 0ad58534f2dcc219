"""Finding files, and opening them wherever they live."""
