"""The machine's GPUs, and whether a TensorFlow build can use them."""
