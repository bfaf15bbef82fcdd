"""Stands in for TensorFlow in the children of a program that runs on Tensormill. The call replaces this module."""

import tensormill

tensormill.install()
