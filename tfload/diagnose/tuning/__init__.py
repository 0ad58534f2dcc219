"""`tfload tune`: run a command under several settings, and keep what is measured to be fastest."""
