"""`tfload.strategy` and `tfload.fit`: train under the strategies of tf.distribute."""
