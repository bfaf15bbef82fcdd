"""Models and weights in TensorFlow's own files: HDF5, checkpoints and SavedModels."""
