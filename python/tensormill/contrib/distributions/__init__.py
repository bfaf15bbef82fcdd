"""`tf.contrib.distributions`, as far as it is `tf.distributions`."""

from tensormill.distributions import *  # noqa: F403
