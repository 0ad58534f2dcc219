"""Everything that touches the process, the machine, or private TensorFlow and Keras API."""
