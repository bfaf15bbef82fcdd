"""Graphs, tensors and their types: what every op is built from."""
