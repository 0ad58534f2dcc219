"""Replace a Keras model's step function with one that runs many steps in a request."""
