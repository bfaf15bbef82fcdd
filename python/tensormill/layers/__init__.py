"""`tf.layers`. Each module publishes its own names."""
