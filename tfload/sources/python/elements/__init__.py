"""What a Python source yields: signatures, arrays, and blocks of them."""
