"""`tf.summary`: nodes that summarise tensors, and the event files in which TensorBoard reads the summaries."""
