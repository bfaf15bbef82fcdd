"""`tf.ragged`: tensors whose rows differ in length."""

from tensormill.framework.exports import namespace
from tensormill.ragged.functions import constant, range, row_splits_to_segment_ids
from tensormill.ragged.tensor import RaggedTensorValue, map_flat_values

__all__ = ["RaggedTensorValue", "constant", "map_flat_values", "range", "row_splits_to_segment_ids"]

namespace("ragged")
