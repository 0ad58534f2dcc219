"""Every buffer size and thread count, decided from the budget before anything is built."""
