"""What a program needs around its graph: `tf.app`, flags and logging."""
