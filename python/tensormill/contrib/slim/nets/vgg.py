"""The VGG networks (Simonyan and Zisserman, 2014), with convolutions for their dense layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.contrib.framework import arg_scope
from tensormill.contrib.framework.arg_scopes import Scope
from tensormill.contrib.layers import conv2d, dropout, fully_connected, l2_regularizer, max_pool2d, repeat
from tensormill.contrib.layers.scoping import convert_collection_to_dict
from tensormill.contrib.slim.nets.resnet_utils import Outputs
from tensormill.layers.core import ZEROS
from tensormill.ops import array, nn
from tensormill.ops.variable_scope import variable_scope


def vgg_arg_scope(weight_decay: float = 0.0005) -> Scope:
    defaults = {"activation_fn": nn.relu, "weights_regularizer": l2_regularizer(weight_decay)}
    with (
        arg_scope([conv2d, fully_connected], **defaults, biases_initializer=ZEROS),
        arg_scope([conv2d], padding="SAME") as scope,
    ):
        return scope


def _network(name: str, repetitions: Sequence[int]) -> Callable[..., Outputs]:
    def build(
        inputs: Any,
        num_classes: int = 1000,
        is_training: Any = True,
        dropout_keep_prob: Any = 0.5,
        spatial_squeeze: bool = True,
        scope: Any = name,
    ) -> Outputs:
        with variable_scope(scope, name, [inputs]) as opened:
            net, collection = inputs, f"{opened.original_name_scope}_end_points"
            with arg_scope([conv2d, max_pool2d], outputs_collections=collection):
                for stage, count in enumerate(repetitions, 1):
                    net = repeat(net, count, conv2d, min(32 << stage, 512), 3, scope=f"conv{stage}")
                    net = max_pool2d(net, 2, scope=f"pool{stage}")
                for stage, window in (6, 7), (7, 1):
                    net = conv2d(net, 4096, window, padding="VALID", scope=f"fc{stage}")
                    net = dropout(net, dropout_keep_prob, is_training=is_training, scope=f"dropout{stage}")
                net = conv2d(net, num_classes, 1, activation_fn=None, normalizer_fn=None, scope="fc8")
            named = convert_collection_to_dict(collection)
            if spatial_squeeze:
                net = named[f"{opened.name}/fc8"] = array.squeeze(net, [1, 2], name="fc8/squeezed")
            return net, named

    vars(build)["default_image_size"] = 224
    return build


vgg_a = _network("vgg_a", (1, 1, 2, 2, 2))
vgg_16 = _network("vgg_16", (2, 2, 3, 3, 3))
vgg_19 = _network("vgg_19", (2, 2, 4, 4, 4))
