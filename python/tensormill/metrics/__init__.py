"""`tf.metrics`. A metric gives its value so far, and an update that takes in one more batch."""

from tensormill.metrics import classes, means, outcomes, ranking  # noqa: F401
