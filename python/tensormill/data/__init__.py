"""`tf.data`: input pipelines. Python builds their graphs, and the engine runs them."""

from tensormill.data import dataset, experimental, files, iterators, options

__all__ = ["dataset", "experimental", "files", "iterators", "options"]
