"""Training on other machines: one server, tf.distribute's strategies, and the tf.data service."""
