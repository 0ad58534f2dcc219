"""What the Keras rules share: the tables of old and new names, the calls in a file, and the choice of a target."""
