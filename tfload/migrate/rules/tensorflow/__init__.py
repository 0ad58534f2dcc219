"""The rules for TensorFlow's own names and modes."""
