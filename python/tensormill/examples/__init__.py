"""What programs import from `tensorflow.examples`."""
