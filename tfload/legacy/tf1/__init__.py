"""Stand-ins for what TensorFlow 0.x and 1.x had, mostly in tf.contrib."""
