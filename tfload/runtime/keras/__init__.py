"""Uses of Keras 3 and tf-keras that are not public API."""
