"""`tf.contrib.cluster_resolver`."""

from tensormill.tpu import TPUClusterResolver as TPUClusterResolver
