"""Reading a Python source in other processes."""
