"""ResNet as first published, where a unit ends with an activation."""

from __future__ import annotations

from typing import Any

from tensormill.contrib.framework import add_arg_scope
from tensormill.contrib.layers import conv2d
from tensormill.contrib.layers.scoping import collect_named_outputs, last_dimension
from tensormill.contrib.slim.nets.resnet_utils import Family, conv2d_same, subsample
from tensormill.contrib.slim.nets.resnet_utils import resnet_arg_scope as resnet_arg_scope
from tensormill.framework.tensor import Tensor
from tensormill.ops.nn import relu
from tensormill.ops.variable_scope import variable_scope


@add_arg_scope
def bottleneck(
    inputs: Any,
    depth: int,
    depth_bottleneck: int,
    stride: int,
    rate: int = 1,
    outputs_collections: Any = None,
    scope: Any = None,
) -> Tensor:
    with variable_scope(scope, "bottleneck_v1", [inputs]) as opened:
        if last_dimension(inputs.shape, min_rank=4) == depth:
            shortcut = subsample(inputs, stride, "shortcut")
        else:
            shortcut = conv2d(inputs, depth, 1, stride=stride, activation_fn=None, scope="shortcut")
        narrow = conv2d(inputs, depth_bottleneck, 1, stride=1, scope="conv1")
        narrow = conv2d_same(narrow, depth_bottleneck, 3, stride, rate, "conv2")
        residual = conv2d(narrow, depth, 1, stride=1, activation_fn=None, scope="conv3")
        return collect_named_outputs(outputs_collections, opened.name, relu(shortcut + residual))


_FAMILY = Family("resnet_v1", bottleneck, preactivates=False)

resnet_v1, resnet_v1_block = _FAMILY.network, _FAMILY.block
resnet_v1_50, resnet_v1_101, resnet_v1_152, resnet_v1_200 = map(_FAMILY.of_depth, (50, 101, 152, 200))
