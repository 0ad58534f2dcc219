"""Python sources: generators and sequences. Workers import this package, so most of it uses no TensorFlow."""
