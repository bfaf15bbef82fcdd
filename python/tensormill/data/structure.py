"""What the elements of a dataset are like, and how they travel through the engine as flat lists of tensors.

A structure is a nest of tuples and dicts whose leaves are specs. Within an element, a list is one tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensormill import _core
from tensormill.framework import dtypes, nest
from tensormill.framework.graph import GraphKeys, get_default_graph
from tensormill.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.packed_sparse import pack_sparse, unpack_sparse


@dataclass(frozen=True)
class Spec:
    """One component: a Tensor, a SparseTensor, or a dataset whose elements have the structure `inner`."""

    kind: Any
    dtype: dtypes.DType
    shape: TensorShape
    inner: Any = None

    def batched(self, size: int | None) -> Spec:
        if self.inner is not None:
            raise TypeError("Datasets of datasets cannot be batched. Use flat_map() to batch each of them")
        return replace(self, shape=TensorShape([size]).concatenate(self.shape))

    def unbatched(self) -> Spec:
        if self.shape.ndims == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1")
        return replace(self, shape=self.shape[1:])

    def either(self, other: Spec) -> Spec:
        if (self.kind, self.dtype) != (other.kind, other.dtype):
            raise TypeError(
                f"Expected {self.dtype.name} {self.kind.__name__}, not {other.dtype.name} {other.kind.__name__}"
            )
        inner = None if self.inner is None else either(self.inner, other.inner)
        return replace(self, shape=self.shape.most_specific_compatible_shape(other.shape), inner=inner)

    def decode(self, tensor: Tensor) -> Any:
        if self.kind is SparseTensor:
            return unpack_sparse(tensor, self.dtype, self.shape.ndims)
        return tensor if self.kind is Tensor else self.kind(tensor, self.inner)


class Described:
    """A dataset or an iterator."""

    _structure: Any

    @property
    def output_types(self) -> Any:
        return nest.map_structure(lambda spec: spec.dtype, self._structure)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda spec: spec.shape, self._structure)

    @property
    def output_classes(self) -> Any:
        return nest.map_structure(lambda spec: spec.kind, self._structure)


class DatasetHandle(Described):
    """A dataset as the engine has it."""

    def __init__(self, variant: Tensor, structure: Any) -> None:
        self._variant_tensor = variant
        self._structure = structure

    @classmethod
    def _plain_type(cls) -> type[DatasetHandle]:
        """The class of the datasets that transformations make."""
        return next(base for base in cls.__mro__ if DatasetHandle in base.__bases__)


def normalize(value: Any) -> Any:
    """The same element, with a Tensor, a SparseTensor or a dataset for each leaf."""
    if isinstance(value, Mapping):
        return nest.like(value, [normalize(item) for item in value.values()])
    if isinstance(value, tuple) and type(value).__name__ != "SparseTensorValue":
        return nest.like(value, [normalize(item) for item in value])
    return value if isinstance(value, DatasetHandle) else convert_to_tensor_or_sparse_tensor(value)


def structure_of(element: Any) -> Any:
    def spec(leaf: Any) -> Spec:
        if isinstance(leaf, DatasetHandle):
            return Spec(leaf._plain_type(), dtypes.variant, TensorShape([]), leaf._structure)
        return Spec(SparseTensor if isinstance(leaf, SparseTensor) else Tensor, leaf.dtype.base_dtype, leaf.shape)

    return nest.map_structure(spec, element)


def flatten_like(structure: Any, values: Any) -> list[Any]:
    """What `values` has at each leaf of `structure`, which may itself be a sequence, such as a shape."""
    if not nest.is_nested(structure):
        return [values]
    if isinstance(structure, Mapping):
        if not isinstance(values, Mapping) or set(values) != set(structure):
            raise TypeError(f"Expected a dict with the keys {sorted(structure)}, but got {values!r}")
        return [leaf for key in sorted(structure) for leaf in flatten_like(structure[key], values[key])]
    if not isinstance(values, (list, tuple)) or len(values) != len(structure):
        raise TypeError(f"Expected a tuple of {len(structure)} items, but got {values!r}")
    return [leaf for part, value in zip(structure, values, strict=True) for leaf in flatten_like(part, value)]


def stated_structure(types: Any, shapes: Any = None, classes: Any = None) -> Any:
    types = tuple(types) if isinstance(types, list) else types
    flat = nest.flatten(types)
    kinds = [Tensor] * len(flat) if classes is None else flatten_like(types, classes)
    shapes = [None] * len(flat) if shapes is None else flatten_like(types, shapes)
    specs = map(Spec, kinds, (dtypes.as_dtype(dtype).base_dtype for dtype in flat), map(TensorShape, shapes))
    return nest.pack_sequence_as(types, list(specs))


def either(first: Any, second: Any) -> Any:
    """The structure that describes elements of both. They must differ in shapes alone."""
    try:
        return nest.map_structure(Spec.either, first, second)
    except ValueError as error:
        raise TypeError(str(error)) from None


def encode(element: Any, by_row: bool = False) -> list[Tensor]:
    return [
        pack_sparse(leaf, by_row) if isinstance(leaf, SparseTensor) else getattr(leaf, "_variant_tensor", leaf)
        for leaf in nest.flatten(element)
    ]


def decode(structure: Any, tensors: Sequence[Tensor]) -> Any:
    return nest.pack_sequence_as(structure, list(map(Spec.decode, nest.flatten(structure), tensors)))


def flat_attrs(structure: Any) -> dict[str, list[Any]]:
    """The attributes that describe the encoded tensors to an op."""
    specs = nest.flatten(structure)
    return {
        "output_types": [spec.dtype if spec.kind is Tensor else dtypes.variant for spec in specs],
        "output_shapes": [TensorShape(None) if spec.kind is SparseTensor else spec.shape for spec in specs],
    }


class Function:
    """A Python function of elements, called once to build a graph function. A plain tuple is its several arguments."""

    def __init__(self, function: Callable[..., Any], structure: Any, name: str) -> None:
        graph = get_default_graph()

        def body(arguments: Sequence[_core.Output]) -> list[Tensor]:
            element = decode(structure, [graph.tensor_of(argument) for argument in arguments])
            result = function(*element) if type(element) is tuple else function(element)
            if result is None:
                raise TypeError(f"The function that was given to {name}() must return a value")
            result = normalize(tuple(result) if isinstance(result, list) else result)
            self.structure = structure_of(result)
            return encode(result)

        types, shapes = flat_attrs(structure).values()
        codes, extents = [dtype.as_datatype_enum for dtype in types], [shape.extents for shape in shapes]
        summaries = graph.get_collection(GraphKeys.SUMMARIES)
        try:
            self.handle, captured = _core.build_function(graph._core, name, codes, extents, body)
        finally:
            graph.get_collection_ref(GraphKeys.SUMMARIES)[:] = summaries  # No step could fetch the function's.
        self.captured = [graph.tensor_of(output) for output in captured]

    def require_scalar(self, dtype: dtypes.DType, what: str) -> None:
        spec = self.structure
        if not (
            isinstance(spec, Spec) and spec.kind is Tensor and spec.dtype is dtype and spec.shape.is_compatible_with([])
        ):
            raise ValueError(f"`{what}` must return a scalar {dtype.name} tensor.")

    def dataset_structure(self, what: str) -> Any:
        """That of the elements of the dataset which it returns."""
        if not isinstance(self.structure, Spec) or self.structure.inner is None:
            raise TypeError(f"`{what}` must return a `Dataset` object.")
        return self.structure.inner


def stateful_function(
    function: Callable[[Any, Any], Any], state: Any, element: Any, name: str, next_state: Callable[[Any], Any]
) -> tuple[Function, Any]:
    """A function of a state and an element, and the structure of the state, whose shapes hold in every round."""
    while True:
        built = Function(function, (state, element), name)
        wider = either(state, next_state(built.structure))
        if list(map(repr, nest.flatten(wider))) == list(map(repr, nest.flatten(state))):
            return built, state
        state = wider
