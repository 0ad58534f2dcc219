"""Arrays in memory, in mapped files and in HDF5."""
