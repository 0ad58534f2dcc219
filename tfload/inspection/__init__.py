"""What `tfload inspect` finds in a file. Nothing here imports TensorFlow, or holds a whole file."""
