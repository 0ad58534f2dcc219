"""`tfload verify`: run an old and a new input function in processes of their own, and compare what they give."""
