"""Finding where a NaN or an infinity first appears."""

from __future__ import annotations

from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, control_dependencies, get_default_graph
from tensormill.framework.tensor import Tensor
from tensormill.ops.array import check_numerics
from tensormill.ops.sources import group


@export("add_check_numerics_ops")
def add_check_numerics_ops() -> Operation:
    """An operation that checks every floating-point tensor of the default graph, in the order they were made."""
    operations = get_default_graph().get_operations()
    if any(op._node.is_in_branch_or_loop for op in operations):
        raise ValueError("`tf.add_check_numerics_ops()` is not compatible with `tf.cond()` or `tf.while_loop()`.")
    last: list[Tensor] = []
    for tensor in (output for op in operations for output in op.outputs):
        if tensor.dtype.is_floating and not tensor.dtype._is_ref_dtype:
            with control_dependencies(last):
                last = [check_numerics(tensor, tensor.name)]
    return group(last)
