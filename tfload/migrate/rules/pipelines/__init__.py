"""The rules for input pipelines, their threads, and remote hosts."""
