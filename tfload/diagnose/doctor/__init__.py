"""`tfload doctor`: an installation against its GPU, its packages and the machine, without importing TensorFlow."""
