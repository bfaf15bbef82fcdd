"""Optimizers and the state of a training run."""
