"""What the names in a project refer to, and where its values come from and go."""
