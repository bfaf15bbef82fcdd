"""The layers that a functional model makes for itself: one for each plain op on its tensors, loss or added metric."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill import _core, protos
from tensormill.framework import dtypes, nest
from tensormill.framework.graph import Operation, get_default_graph
from tensormill.framework.importer import import_graph_def
from tensormill.framework.tensor import Tensor, constant, constant_value, convert_to_tensor
from tensormill.keras import serialization, state
from tensormill.keras.calls import Node, history_of
from tensormill.keras.layer import Layer

_RANDOM_OPS = ("Random", "TruncatedNormal", "Multinomial")
_OPTIONS = ("align", "data_format", "equation", "kernel_type", "message", "method", "mode", "padding")
_CONTROL_FLOW = ("Switch", "Merge", "While", "StatelessWhile")


class TensorFlowOpLayer(Layer):
    """One op. `constants` has its inputs that no layer gives, by position; the layer's inputs fill the other places."""

    def __init__(
        self,
        node_def: Any,
        constants: Mapping[Any, Any] | None = None,
        name: str | None = None,
        trainable: bool = True,
        dtype: Any = None,
    ) -> None:
        self._op = node_def if isinstance(node_def, Operation) else None
        self._node_def = None if self._op else _parsed(node_def)
        name = name or self.node_def.name
        super().__init__(trainable, name if name.startswith("tf_op_layer_") else f"tf_op_layer_{name}", dtype)
        self.constants = {int(index): value for index, value in (constants or {}).items()}
        self.built = True

    @property
    def node_def(self) -> Any:
        if self._op is not None and (self._op.type in _CONTROL_FLOW or self._op._node.is_in_branch_or_loop):
            raise ValueError(
                f"Cannot repeat or store {self._op.name}, a part of a cond or a loop. Put it in a Lambda layer."
            )
        return self._op.node_def if self._op else self._node_def

    def call(self, inputs: Any) -> Any:
        graph_def = protos.GraphDef(node=[self.node_def])
        node, tensors = graph_def.node[0], nest.flatten(inputs)
        node.name = node.name.rpartition("/")[2]
        for index, value in sorted(self.constants.items()):
            tensors.insert(index, value if isinstance(value, Tensor) else constant(value, _input_dtype(node, index)))
        sources = {f"{node.name}/input_{index}": convert_to_tensor(x) for index, x in enumerate(tensors)}
        node.input[:] = sources
        node.attr.pop("_class", None)
        for name, tensor in sources.items():
            graph_def.node.add(name=name, op="Placeholder").attr[
                "dtype"
            ].type = tensor.dtype.base_dtype.as_datatype_enum
        with get_default_graph().name_scope(self._name_scope):
            (op,) = import_graph_def(graph_def, sources, [node.name], name="op") or []
        if self._op is not None and (rule := self._op.graph._gradient_overrides.get(self._op._node.id)):
            op.graph._gradient_overrides[op._node.id] = rule
        return op.outputs[0] if len(op.outputs) == 1 else op.outputs

    def copy_for_default_graph(self) -> TensorFlowOpLayer:
        """In its own graph a copy keeps the constants' tensors, which need not be constant."""
        is_at_home = self._op is not None and self._op.graph is get_default_graph()
        given = {"node_def": self._op, "constants": self.constants, "name": self.name}
        return TensorFlowOpLayer(**given if is_at_home else self.get_config())

    def get_config(self) -> dict[str, Any]:
        from google.protobuf.json_format import MessageToDict

        values = {str(index): constant_value(value) for index, value in self.constants.items()}
        if any(value is None for value in values.values()):
            raise ValueError(f"Cannot store {self.name}, which reads a variable or a placeholder. Put it in a layer.")
        return {
            "name": self.name.removeprefix("tf_op_layer_"),
            "trainable": self.trainable,
            "dtype": self.dtype,
            "node_def": MessageToDict(self.node_def),
            "constants": {index: _plain(value) for index, value in values.items()},
        }

    @classmethod
    def from_config(cls, config: Any) -> TensorFlowOpLayer:
        layer = cls(**config)
        if not (_only_computes(layer.node_def.op) or serialization.is_stored_code_allowed()):
            raise ValueError(
                f"Layer {layer.name} would run {layer.node_def.op}, which is not known to be plain arithmetic. "
                "If you trust the file, load it with `safe_mode=False`."
            )
        return layer


def _only_computes(op_type: str) -> bool:
    """An op could reach a file, a function or a resource only through a string, a handle or an attribute."""
    definition = _core.find_op(op_type)
    if definition is None or not definition.outputs:
        return False
    if any(
        attr.kind.endswith(("string", "string)", "func", "func)"))
        for attr in definition.attrs
        if attr.name not in _OPTIONS
    ):
        return False
    arguments = *definition.inputs, *definition.outputs
    opaque = {dtype.as_datatype_enum for dtype in (dtypes.string, dtypes.resource, dtypes.variant)}
    return op_type.startswith("StringTo") or not any(
        arg.is_ref or arg.is_handle or arg.dtype in opaque for arg in arguments
    )


def _parsed(node_def: Any) -> Any:
    from google.protobuf.json_format import ParseDict

    if isinstance(node_def, Mapping):
        return ParseDict(dict(node_def), protos.NodeDef())
    if isinstance(node_def, (str, bytes)):
        return protos.NodeDef.FromString(node_def.encode() if isinstance(node_def, str) else node_def)
    return node_def


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return nest.map_structure(lambda item: item.decode() if isinstance(item, bytes) else item, value)


def _input_dtype(node_def: Any, index: int) -> Any:
    """A stored constant has no dtype of its own."""
    definition = _core.find_op(node_def.op)
    types: list[Any] = []
    for arg in definition.inputs if definition else ():
        stated = node_def.attr.get(arg.type_attr)
        if stated is not None and stated.HasField("list"):
            types += stated.list.type
        else:
            count = min(node_def.attr[arg.number_attr].i, index + 1) if arg.number_attr else 1
            types += [arg.dtype if stated is None else stated.type] * count
    return types[index] or None if index < len(types) else None


def adopt_ops(tensor: Any, constants: set[Operation]) -> bool:
    """Gives a layer to each op between earlier layers and `tensor`, and says whether the tensor now comes from one.

    `constants` remembers the ops that follow no layer.
    """
    pending = [tensor] if isinstance(tensor, Tensor) else []
    while pending:
        op = pending[-1].op
        if history_of(pending[-1]) or op in constants:
            pending.pop()
        elif unknown := [x for x in op.inputs if not history_of(x) and x.op not in constants]:
            pending += unknown
        elif any(map(history_of, op.inputs)) or op.type.startswith(_RANDOM_OPS):
            layer = TensorFlowOpLayer(op, {i: x for i, x in enumerate(op.inputs) if not history_of(x)}, op.name)
            earlier = {output: history for output in op.outputs if (history := history_of(output))}
            Node(layer, [x for x in op.inputs if history_of(x)]).record(op.outputs)
            for output, history in earlier.items():
                vars(output)["_keras_history"] = history
        else:
            constants.add(op)
    return history_of(tensor) is not None


class AddLoss(Layer):
    def __init__(self, unconditional: bool = False, **kwargs: Any) -> None:
        super().__init__(**{"dtype": state.floatx(), **kwargs})
        self.unconditional = unconditional

    def call(self, inputs: Any) -> Any:
        self.add_loss(inputs)
        return inputs


class AddMetric(Layer):
    def __init__(self, aggregation: str | None = None, metric_name: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.aggregation, self.metric_name = aggregation, metric_name

    def call(self, inputs: Any) -> Any:
        self.add_metric(inputs, self.aggregation, self.metric_name)
        return inputs
