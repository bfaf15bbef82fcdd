"""Random programs for TensorFlow 1's API, whose results must be the same on Tensormill and on TensorFlow.

`builder.py` has the values of a program, `rules.py` the ways to make one more, and `program.py` adds gradients and
updates. A program depends on its seed alone, never on what an engine infers, and has no race.
"""
