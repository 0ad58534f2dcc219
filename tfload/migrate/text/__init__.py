"""A script's or notebook's text: parse it, locate things in it, and apply edits to it."""
