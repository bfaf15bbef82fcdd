"""`tf.io`: files and records, outside graphs."""
