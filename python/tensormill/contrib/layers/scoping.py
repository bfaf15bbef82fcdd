"""What the contrib layers do around their arithmetic: name their variables, and collect them and their outputs.

Programs know this module as `layers.utils`.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tensormill.contrib.framework.variables import add_once, model_variable
from tensormill.framework.graph import get_default_graph
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.windows import per_axis
from tensormill.ops.control_flow import smart_cond as smart_cond
from tensormill.ops.variable_scope import VariableScope, variable_scope

_CONTRIB_NAMES = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}

_KINDS = "weights", "biases", "beta", "gamma", "moving_mean", "moving_variance"  # Keys of `variables_collections`.


@contextmanager
def layer_scope(scope: Any, default_name: str, inputs: Any, reuse: Any, collections: Any) -> Iterator[VariableScope]:
    """A scope whose variables are model variables, named as in contrib. The layer's own also go in `collections`."""

    def getter(inner: Any, name: str, **options: Any) -> Any:
        path, slash, leaf = name.rpartition("/")
        leaf = _CONTRIB_NAMES.get(leaf, leaf)
        variable = model_variable(path + slash + leaf, custom_getter=inner, **options)
        kind = "weights" if leaf.endswith("_weights") else leaf
        if path == opened.name and kind in _KINDS:
            add_once(get_variable_collections(collections, kind) or (), variable)
        return variable

    with variable_scope(scope, default_name, [inputs], reuse=reuse, custom_getter=getter) as opened:
        yield opened


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    return variables_collections.get(name) if isinstance(variables_collections, Mapping) else variables_collections


def collect_named_outputs(collections: Any, alias: str, outputs: Tensor) -> Tensor:
    """Adds `outputs` to the collections, under a name that `convert_collection_to_dict` will use."""
    if collections:
        vars(outputs).setdefault("aliases", []).append(alias.removesuffix("/"))
        outputs.graph.add_to_collections(collections, outputs)
    return outputs


def get_tensor_aliases(tensor: Tensor) -> list[str]:
    return getattr(tensor, "aliases", None) or [tensor.name.removesuffix(":0")]


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> OrderedDict[str, Tensor]:
    graph = get_default_graph()
    named = OrderedDict((alias, x) for x in graph.get_collection(collection) for alias in get_tensor_aliases(x))
    if clear_collection:
        graph.clear_collection(collection)
    return named


def last_dimension(shape: TensorShape, min_rank: int = 1) -> int:
    if shape.rank is None or shape.rank < min_rank or shape[-1].value is None:
        raise ValueError(f"Expected a known last dimension and a rank of at least {min_rank}, but the shape is {shape}")
    return shape[-1].value


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    return per_axis(int_or_tuple, 2, "int_or_tuple")


def activated(outputs: Tensor, activation_fn: Any, collections: Any, alias: str) -> Tensor:
    return collect_named_outputs(collections, alias, outputs if activation_fn is None else activation_fn(outputs))
