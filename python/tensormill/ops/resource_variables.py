"""Variables that ops take by handle, and that are read where each use stands."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from tensormill import _core, raw_ops
from tensormill.framework.dtypes import DType
from tensormill.framework.graph import Operation, colocate_with, control_dependencies, device, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.sources import identity
from tensormill.ops.variables import Variable

# The other ops on references have "Resource" before their names.
_RESOURCE_FORMS = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}


class ResourceVariable(Variable):
    """A variable that each use reads where the use stands, so that no later write changes what was read.

    It is the VarHandleOp `<name>`, the initializer `<name>/Assign`, and `<name>/Read/ReadVariableOp`, which a session
    fetches. A write gives a copy of the variable whose uses wait for that write.
    """

    _write: Operation | None = None

    @staticmethod
    def _initial_tensor(initial_value: Any, dtype: Any) -> Tensor:
        with name_scope("Initializer"):
            value = initial_value() if callable(initial_value) else initial_value
            return convert_to_tensor(value, dtype, "initial_value")

    def _add_nodes(self, scope: str, shape: Any, validate_shape: bool, caching_device: Any) -> None:
        container = self.graph._python_scope.container
        self._variable = raw_ops.VarHandleOp(shape, self.initial_value.dtype, container, scope.rstrip("/"), name=scope)
        with colocate_with(self._variable):
            with name_scope("IsInitialized"):
                self._is_initialized = self.is_initialized()
            self.initializer = raw_ops.AssignVariableOp(self._variable, self.initial_value, name="Assign")
        with name_scope("Read"):
            self._snapshot = self._read()
            if caching_device is not None:
                with colocate_with(None, ignore_existing=True), device(caching_device):
                    self._snapshot = identity(self._snapshot)

    @property
    def handle(self) -> Tensor:
        return self._variable

    @property
    def name(self) -> str:
        return self._variable.name if self._write is None else self._write.name

    @property
    def op(self) -> Operation:
        return self._write or self._variable.op

    @property
    def dtype(self) -> DType:
        dtype: DType = self._variable.op.get_attr("dtype")
        return dtype

    @property
    def shape(self) -> TensorShape:
        return self._snapshot.shape

    def set_shape(self, shape: Any) -> None:
        self._snapshot.set_shape(shape)

    def value(self) -> Tensor:
        is_cached = self._snapshot.op.type != "ReadVariableOp"
        return self._snapshot if is_cached else self._read()

    def read_value(self) -> Tensor:
        with name_scope("Read", values=[self]):
            value = self._read()
        return identity(value)

    def is_initialized(self, name: str | None = None) -> Tensor:
        return raw_ops.IsVariableInitialized(self, name=name)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return identity(self._apply("ResourceGather", indices, name=name or "Gather", dtype=self.dtype))

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return identity(self._apply("ResourceGatherNd", indices, name=name or "GatherNd", dtype=self.dtype))

    def _apply_by_handle(self, op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None) -> Any:
        """What raw_ops does when an op on references is given this variable, and then `inputs`."""
        form = _core.find_op(_RESOURCE_FORMS.get(op_type, f"Resource{op_type}"))
        if form is None:
            raise TypeError(f"{op_type} cannot take the resource variable {self.name!r}")
        known = {attr.name for attr in form.attrs} - {"validate_shape"}
        kept = {key: attrs[key] for key in known & attrs.keys()}
        if held := form.inputs[0].held_type_attr:
            kept[held] = self.dtype
        result = self._apply(form.name, *inputs, name=name, **kept)
        if isinstance(result, Tensor) or "Apply" in op_type:
            return result
        written = copy.copy(self)
        written._write = result
        written._snapshot = written._read()
        return written

    def _apply(self, op_type: str, *inputs: Any, **attrs: Any) -> Any:
        with self.graph.as_default(), control_dependencies([] if self._write is None else [self._write]):
            return getattr(raw_ops, op_type)(self, *inputs, **attrs)

    def _read(self) -> Tensor:
        with self.graph.as_default(), colocate_with(self._variable):
            value: Tensor = self._apply("ReadVariableOp", dtype=self.dtype)
        if hasattr(self, "_snapshot"):
            value.set_shape(self.shape)
        return value

    def _as_graph_element(self) -> Tensor:
        read = self._snapshot
        while read.op.type != "ReadVariableOp":
            read = read.op.inputs[0]
        return read
