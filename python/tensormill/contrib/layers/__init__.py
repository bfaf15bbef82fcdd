"""`tf.contrib.layers`: the layers of `tf.layers` with other names and defaults, open to `arg_scope`."""

from tensormill.contrib.layers import scoping as utils
from tensormill.contrib.layers.affine import (
    bias_add,
    conv1d,
    conv2d,
    conv2d_in_plane,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    convolution,
    convolution1d,
    convolution2d,
    convolution2d_in_plane,
    convolution2d_transpose,
    convolution3d,
    convolution3d_transpose,
    fully_connected,
    linear,
    relu,
    relu6,
    separable_conv2d,
    separable_convolution2d,
)
from tensormill.contrib.layers.embeddings import embed_sequence
from tensormill.contrib.layers.initializers import (
    variance_scaling_initializer,
    xavier_initializer,
    xavier_initializer_conv2d,
)
from tensormill.contrib.layers.normalization import batch_norm, group_norm, instance_norm, layer_norm
from tensormill.contrib.layers.optimizers import OPTIMIZER_CLS_NAMES, OPTIMIZER_SUMMARIES, optimize_loss
from tensormill.contrib.layers.regularizers import (
    apply_regularization,
    l1_l2_regularizer,
    l1_regularizer,
    l2_regularizer,
    sum_regularizer,
)
from tensormill.contrib.layers.stateless import (
    avg_pool2d,
    avg_pool3d,
    dropout,
    flatten,
    max_pool2d,
    max_pool3d,
    maxout,
    one_hot_encoding,
    repeat,
    softmax,
    stack,
    unit_norm,
)
from tensormill.framework.views import add_views

add_views(
    __name__,
    {
        f"python.layers{part}": "contrib.layers"
        for part in ("", ".initializers", ".layers", ".optimizers", ".regularizers")
    }
    | {"python.layers.utils": "contrib.layers.scoping"},
)
