"""The loaders of TensorFlow's tutorials."""
