"""What both versions of ResNet (He et al., 2015 and 2016) share: everything but the inside of a unit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensormill.contrib import layers
from tensormill.contrib.framework import add_arg_scope, arg_scope
from tensormill.contrib.framework.arg_scopes import Scope
from tensormill.contrib.layers.scoping import collect_named_outputs, convert_collection_to_dict
from tensormill.framework.graph import GraphKeys
from tensormill.framework.tensor import Tensor
from tensormill.ops import array, nn
from tensormill.ops.reductions import reduce_mean
from tensormill.ops.variable_scope import variable_scope

Outputs = tuple[Tensor, dict[str, Tensor]]  # The last layer, and every layer by its name.

_UNITS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3), 200: (3, 24, 36, 3)}  # By depth, in each block.


class Block(NamedTuple):
    scope: str
    unit_fn: Callable[..., Tensor]
    args: Sequence[dict[str, Any]]  # For each unit.


def subsample(inputs: Any, factor: int, scope: str | None = None) -> Tensor:
    return inputs if factor == 1 else layers.max_pool2d(inputs, 1, stride=factor, scope=scope)


def conv2d_same(
    inputs: Any, num_outputs: int, kernel_size: int, stride: int, rate: int = 1, scope: Any = None
) -> Tensor:
    """A convolution padded as it would be with stride 1, whatever the size of the input."""
    if stride > 1:
        reach = (kernel_size - 1) * rate
        sides = [reach // 2, reach - reach // 2]
        inputs = array.pad(inputs, [[0, 0], sides, sides, [0, 0]])
    padding = "VALID" if stride > 1 else "SAME"
    return layers.conv2d(inputs, num_outputs, kernel_size, stride=stride, rate=rate, padding=padding, scope=scope)


@add_arg_scope
def stack_blocks_dense(
    net: Tensor, blocks: Sequence[Block], output_stride: int | None = None, outputs_collections: Any = None
) -> Tensor:
    """Chains the units. Once their strides come to `output_stride`, later ones dilate instead."""
    reached = rate = 1
    for block in blocks:
        with variable_scope(block.scope, "block", [net]) as opened:
            for number, unit in enumerate(block.args, 1):
                with variable_scope(f"unit_{number}", values=[net]):
                    if reached == output_stride:
                        net = block.unit_fn(net, **{**unit, "stride": 1}, rate=rate)
                        rate *= unit.get("stride", 1)
                    else:
                        net = block.unit_fn(net, **unit, rate=1)
                        reached *= unit.get("stride", 1)
            net = collect_named_outputs(outputs_collections, opened.name, net)
    if output_stride not in (None, reached):
        raise ValueError("The target output_stride cannot be reached.")
    return net


def resnet_arg_scope(
    weight_decay: float = 0.0001,
    batch_norm_decay: float = 0.997,
    batch_norm_epsilon: float = 1e-5,
    batch_norm_scale: bool = True,
) -> Scope:
    normalization = {"decay": batch_norm_decay, "epsilon": batch_norm_epsilon, "scale": batch_norm_scale}
    with (
        arg_scope(
            [layers.conv2d],
            weights_regularizer=layers.l2_regularizer(weight_decay),
            weights_initializer=layers.variance_scaling_initializer(),
            activation_fn=nn.relu,
            normalizer_fn=layers.batch_norm,
            normalizer_params={**normalization, "updates_collections": GraphKeys.UPDATE_OPS},
        ),
        arg_scope([layers.batch_norm], **normalization),
        arg_scope([layers.max_pool2d], padding="SAME") as scope,
    ):
        return scope


class Family(NamedTuple):
    """One version of the network."""

    name: str
    unit: Callable[..., Tensor]
    preactivates: bool  # Whether a unit normalises its input, rather than its output.

    def block(self, scope: str, base_depth: int, num_units: int, stride: int) -> Block:
        strides = [1] * (num_units - 1) + [stride]
        units = [{"depth": 4 * base_depth, "depth_bottleneck": base_depth, "stride": each} for each in strides]
        return Block(scope, self.unit, units)

    def network(
        self,
        inputs: Any,
        blocks: Sequence[Block],
        num_classes: int | None = None,
        is_training: Any = True,
        global_pool: bool = True,
        output_stride: int | None = None,
        include_root_block: bool = True,
        reuse: Any = None,
        scope: Any = None,
    ) -> Outputs:
        with variable_scope(scope, self.name, [inputs], reuse=reuse) as opened:
            collection = f"{opened.original_name_scope}_end_points"
            with (
                arg_scope([layers.conv2d, self.unit, stack_blocks_dense], outputs_collections=collection),
                arg_scope([layers.batch_norm], is_training=is_training),
            ):
                net = inputs
                if include_root_block:
                    if output_stride is not None and output_stride % 4:
                        raise ValueError("The output_stride needs to be a multiple of 4.")
                    net, output_stride = self._root(net), output_stride and output_stride // 4
                net = stack_blocks_dense(net, blocks, output_stride)
                if self.preactivates:
                    net = layers.batch_norm(net, activation_fn=nn.relu, scope="postnorm")
                if global_pool:
                    net = reduce_mean(net, [1, 2], keepdims=True, name="pool5")
                if num_classes is None:
                    return net, convert_collection_to_dict(collection)
                net = layers.conv2d(net, num_classes, 1, activation_fn=None, normalizer_fn=None, scope="logits")
                named = convert_collection_to_dict(collection)
                named["predictions"] = layers.softmax(net, scope="predictions")
                return net, named

    def _root(self, images: Any) -> Tensor:
        with arg_scope([layers.conv2d] if self.preactivates else [], activation_fn=None, normalizer_fn=None):
            net = conv2d_same(images, 64, 7, stride=2, scope="conv1")
        return layers.max_pool2d(net, 3, stride=2, scope="pool1")

    def of_depth(self, depth: int) -> Callable[..., Outputs]:
        def build(inputs: Any, *args: Any, scope: Any = f"{self.name}_{depth}", **kwargs: Any) -> Outputs:
            counts = enumerate(_UNITS[depth])
            blocks = [self.block(f"block{i + 1}", 64 << i, count, 2 if i < 3 else 1) for i, count in counts]
            return self.network(inputs, blocks, *args, **{**kwargs, "scope": scope})

        vars(build)["default_image_size"] = 224
        return build
