"""Operation and Tensor: views of the engine's nodes and their outputs. A Graph makes one object for each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from tensormill import _core, protos
from tensormill.framework import attrs, defaults
from tensormill.framework.dtypes import DType, as_dtype
from tensormill.framework.exports import export
from tensormill.framework.tensor_shape import TensorShape

if TYPE_CHECKING:
    from tensormill.client.session import Session
    from tensormill.framework.graph import Graph


@export("Operation")
class Operation:
    """A node of a graph."""

    def __init__(self, graph: Graph, node: _core.Node) -> None:
        self.graph = graph
        self.name: str = node.name
        self.type: str = node.type
        self._node = node
        self._outputs: list[Tensor] = []

    @property
    def outputs(self) -> list[Tensor]:
        # A loop gains outputs when it is differentiated.
        self._outputs.extend(Tensor(self, index) for index in range(len(self._outputs), self._node.output_count))
        return list(self._outputs)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    @property
    def inputs(self) -> list[Tensor]:
        return [self.graph.tensor_of(output) for output in self._node.inputs]

    @property
    def control_inputs(self) -> list[Operation]:
        return [self.graph.operation_of(node) for node in self._node.control_inputs]

    @property
    def device(self) -> str:
        return self._node.device

    @property
    def node_def(self) -> Any:
        """A NodeDef message: a copy, which does not change the node."""
        return protos.NodeDef.FromString(_core.serialize_node(self._node))

    def get_attr(self, name: str) -> Any:
        return attrs.from_engine(*self._node.attr(name))

    def run(self, feed_dict: Any = None, session: Session | None = None) -> None:
        defaults.session_for(self.graph, session).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


@export("Tensor")
class Tensor(_core.Output):
    """An output of an operation. It has a value only while a session runs a step."""

    __array_priority__ = 100  # So that `array + tensor` is left to the tensor.

    def __init__(self, op: Operation, value_index: int) -> None:
        super().__init__(op._node, value_index)
        self.op = op
        self.graph = op.graph
        self.dtype: DType = as_dtype(self._dtype)._as_ref if self._is_ref else as_dtype(self._dtype)

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape."""
        self._refine_shape(TensorShape(shape).extents)

    def consumers(self) -> list[Operation]:
        return [self.graph.operation_of(node) for node in self._consumers()]

    def eval(self, feed_dict: Any = None, session: Session | None = None) -> Any:
        return defaults.session_for(self.graph, session).run(self, feed_dict)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"Using a `tf.Tensor` ({self.name}) as a Python `bool` is not allowed: it has no value until a step runs. "
            "Use `is not None` to test for a tensor, and `tf.cond` to branch on its value."
        )

    def __iter__(self) -> Iterator[Tensor]:
        extents = self._shape
        if not extents or extents[0] is None:
            raise TypeError(f"Cannot iterate over {self}, whose first dimension is not known")
        return (self[index] for index in range(extents[0]))

    def __copy__(self) -> Tensor:
        return self

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"

    if TYPE_CHECKING:  # ops/operators.py attaches these.

        def __neg__(self) -> Tensor: ...
        def __getitem__(self, operand: Any, /) -> Tensor: ...

        __abs__ = __invert__ = __neg__
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __getitem__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = __getitem__
        __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __xor__ = __getitem__
