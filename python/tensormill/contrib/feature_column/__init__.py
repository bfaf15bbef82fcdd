"""`tf.contrib.feature_column`: the columns for sequences, and the layer that takes them."""

from tensormill.feature_column.models import sequence_input_layer as sequence_input_layer
from tensormill.feature_column.sequences import *  # noqa: F403
