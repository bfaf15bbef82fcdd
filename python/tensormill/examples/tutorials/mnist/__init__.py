"""MNIST, and other data sets in its format."""
