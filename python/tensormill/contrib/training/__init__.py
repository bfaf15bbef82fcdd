"""`tf.contrib.training`."""

from tensormill.contrib.training.buckets import bucket, bucket_by_sequence_length
from tensormill.contrib.training.hparam import HParams, parse_values
from tensormill.framework.views import add_views
from tensormill.training.checkpoint_watch import checkpoints_iterator, wait_for_new_checkpoint

add_views(__name__, {"python.training.hparam": "contrib.training.hparam"})

__all__ = [
    "HParams",
    "bucket",
    "bucket_by_sequence_length",
    "checkpoints_iterator",
    "parse_values",
    "wait_for_new_checkpoint",
]
