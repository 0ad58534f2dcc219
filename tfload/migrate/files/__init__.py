"""Find the files to migrate, and write the results without losing an original."""
