"""The variable that counts a run's training steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph, GraphKeys, get_default_graph
from tensormill.framework.tensor import Tensor, constant
from tensormill.ops.variable_scope import get_variable_scope, variable_store
from tensormill.ops.variables import Variable

if TYPE_CHECKING:
    from tensormill.client.session import Session


@export("train.assert_global_step")
def assert_global_step(global_step_tensor: Any) -> None:
    step = global_step_tensor
    if not isinstance(step, (Variable, Tensor)) or not step.dtype.is_integer or not step.shape.is_compatible_with([]):
        raise TypeError(f"The global step must be a scalar integer Variable or Tensor, not {step!r}")


@export("train.get_global_step")
def get_global_step(graph: Graph | None = None) -> Any:
    """The one item of the GLOBAL_STEP collection, or else the tensor named `global_step:0`, or else None."""
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if not found and graph._core.find("global_step"):
        found = [graph.get_tensor_by_name("global_step:0")]
    if len(found) != 1:
        return None
    assert_global_step(found[0])
    return found[0]


@export("train.create_global_step")
def create_global_step(graph: Graph | None = None) -> Variable:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with graph.as_default(), graph.name_scope(None):
        return variable_store().get_variable(
            get_variable_scope().full_name("global_step"),
            dtype=dtypes.int64,
            initializer=lambda: constant(0, dtypes.int64, name="zeros"),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
        )


@export("train.get_or_create_global_step")
def get_or_create_global_step(graph: Graph | None = None) -> Any:
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


@export("train.global_step")
def global_step(sess: Session, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))
