"""Batches of matrices that are known by what they do: `tf.linalg.LinearOperator` and its subclasses."""
