"""From the user's data, in any of its forms, to one array for each of a model's inputs, targets and weights."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensormill.framework import nest
from tensormill.framework.dtypes import as_dtype, string
from tensormill.framework.sparse_tensor import SparseTensor, SparseTensorValue, sparse_placeholder
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import state
from tensormill.ops.sources import placeholder


def is_fed(tensor: Any) -> bool:
    return (tensor.values if isinstance(tensor, SparseTensor) else tensor).op.type == "Placeholder"


def shape_of(array: Any) -> tuple[int, ...]:
    return tuple(array.dense_shape if isinstance(array, SparseTensorValue) else array.shape)


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") or isinstance(value, SparseTensorValue)


def as_array(value: Any, rank: int | None = None) -> Any:
    """An array, or what is sliced like one and is too large or sparse to become one. A vector becomes a column."""
    if hasattr(value, "tocsr"):
        return value.tocsr()
    if hasattr(value, "to_numpy") or not _is_array(value):
        value = np.asarray(value)
    is_vector = rank != 1 and not isinstance(value, SparseTensorValue) and len(value.shape) == 1
    return np.asarray(value[:])[:, None] if is_vector else value


def _leaves(data: Any) -> list[Any]:
    """As `nest.flatten`, where a list that holds no arrays is an array itself."""
    if isinstance(data, Mapping) or (nest.is_nested(data) and not _is_array(data) and any(map(_holds_arrays, data))):
        return [leaf for child in nest.children(data) for leaf in _leaves(child)]
    return [data]


def _holds_arrays(data: Any) -> bool:
    if _is_array(data):
        return not np.isscalar(data)
    return nest.is_nested(data) and len(data) > 0 and _holds_arrays(nest.children(data)[0])


def _only(data: Any, rank: int | None) -> Any:
    """A list of one may be the list of the inputs, or a batch of one sample."""
    if not (isinstance(data, (list, tuple)) and len(data) == 1) or np.isscalar(data[0]):
        return data
    inner = len(shape_of(data[0])) if _is_array(data[0]) else np.ndim(data[0])
    is_sample = rank is not None and inner == rank - 1 and not (rank == 2 and inner == 1)
    return data if is_sample else data[0]


def match(data: Any, names: Sequence[str], ranks: Sequence[int | None], role: str) -> list[Any]:
    """An array for each name, from one array, a list of them, or a dictionary or data frame."""
    if type(data) is np.ndarray and len(names) == 1:
        return [data if data.ndim > 1 else as_array(data, ranks[0])]
    if data is None or not names:
        if names or not (data is None or (nest.is_nested(data) and len(data) == 0)):
            raise ValueError(f"Error when checking model {role}: expected data for {list(names) or 'nothing'}")
        return []
    if isinstance(data, Mapping) or (hasattr(data, "columns") and len(names) > 1):
        if missing := [name for name in names if name not in data]:
            raise ValueError(f'No data provided for "{missing[0]}". Need data for each key in: {list(names)}')
        values = [data[name] for name in names]
    elif len(names) == 1:
        values = [_only(data, ranks[0])]
    else:
        values = list(data) if isinstance(data, (list, tuple)) and len(data) == len(names) else _leaves(data)
    if len(values) != len(names):
        raise ValueError(
            f"Error when checking model {role}: expected {len(names)} arrays, for {list(names)}, but got {len(values)}"
        )
    return [as_array(value, rank) for value, rank in zip(values, ranks, strict=True)]


def fits(shape: Sequence[int], expected: Sequence[int | None] | None) -> bool:
    """Whether the samples have the expected shape."""
    if expected is None:
        return True
    return len(shape) == len(expected) and all(b in (a, None) for a, b in zip(shape[1:], expected[1:], strict=True))


def check_shape(array: Any, expected: Sequence[int | None] | None, name: str, role: str) -> None:
    if not fits(shape_of(array), expected):
        raise ValueError(
            f"Error when checking {role}: expected {name} to have shape {tuple(expected or ())}, "
            f"but got array with shape {shape_of(array)}"
        )


def count_samples(arrays: Sequence[Any], names: Sequence[str]) -> int:
    counts = [(shape_of(array) or (1,))[0] for array in arrays]
    if len(set(counts)) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in zip(names, counts, strict=True))
        raise ValueError(f"All arrays should have the same number of samples, but {listed}.")
    return counts[0] if counts else 1


def sparse_as_needed(matrix: Any, tensor: Any) -> Any:
    """A batch of a SciPy matrix, in the form that `tensor` is fed in."""
    if not isinstance(tensor, SparseTensor):
        return matrix.toarray()
    entries = matrix.sorted_indices().tocoo()
    return SparseTensorValue(np.stack([entries.row, entries.col], 1), entries.data, entries.shape)


# The inputs of a model that has no `Input`.


def as_structure(data: Any, rank: int | None) -> Any:
    """The data as one array, or a list or dictionary of them."""
    if isinstance(data, Mapping):
        return {key: as_structure(value, rank) for key, value in data.items()}
    if isinstance(data, (list, tuple)) and not _is_array(data) and _holds_arrays(data):
        parts = [as_structure(value, rank) for value in data]
        return parts[0] if len(parts) == 1 else parts
    array = as_array(data, rank)
    return _Sparse(array) if isinstance(array, SparseTensorValue) else array


class _Sparse:
    """Keeps `nest` out of a SparseTensorValue."""

    def __init__(self, value: SparseTensorValue) -> None:
        self.value, self.shape, self.dtype = value, shape_of(value), value.values.dtype


def flat_arrays(structure: Any) -> list[Any]:
    return [leaf.value if isinstance(leaf, _Sparse) else leaf for leaf in nest.flatten(structure)]


def placeholder_for(array: Any, name: str, earlier: Any = None) -> Any:
    """For batches of such samples, and of those that an earlier placeholder takes."""
    dtype = string if array.dtype.kind in "OSU" else as_dtype(array.dtype)
    shape = TensorShape([None, *array.shape[1:]])
    if earlier is not None and earlier.shape.rank == shape.rank:
        shape = shape.most_specific_compatible_shape(earlier.shape)
    make = sparse_placeholder if isinstance(array, _Sparse) else placeholder
    return make(state.floatx() if dtype.is_floating else dtype, shape, name)


# Weights.


def for_each_output(value: Any, names: Sequence[str], argument: str, default: Any = None) -> list[Any]:
    """From a list with an item for each output, or a dictionary by their names."""
    if isinstance(value, Mapping):
        if unknown := [key for key in value if key not in names]:
            raise ValueError(f"Unknown entry in `{argument}`: {unknown[0]!r}. The outputs are {list(names)}.")
        return [value.get(name, default) for name in names]
    if not isinstance(value, (list, tuple)) or len(value) != len(names):
        raise ValueError(f"`{argument}` should be a dictionary, or a list with an entry for each of {list(names)}.")
    return list(value)


def sample_weights(given: Any, names: Sequence[str]) -> list[Any]:
    if given is None or (nest.is_nested(given) and len(given) == 0):
        return [None] * len(names)
    if len(names) == 1 and not isinstance(given, Mapping):
        given = [_only(given, None)]
    return [None if each is None else np.asarray(each) for each in for_each_output(given, names, "sample_weight")]


def class_weights(given: Any, names: Sequence[str]) -> list[Mapping[Any, float] | None]:
    is_bare = not isinstance(given, Mapping) or not any(isinstance(key, str) for key in given)
    if is_bare and not (isinstance(given, (list, tuple)) and any(isinstance(each, Mapping) for each in given)):
        if given is not None and not isinstance(given, Mapping):
            logging.getLogger("tensorflow").warning("`class_weight` has no effect, since it is not a dictionary")
        if not isinstance(given, Mapping) or not given:
            return [None] * len(names)
        given = [given]
    return for_each_output(given, names, "class_weight")


def weights_of_classes(targets: Any, weights: Mapping[Any, float]) -> Any:
    if len(targets.shape) > 2:
        raise ValueError("`class_weight` is not supported for targets of 3 or more dimensions.")
    targets = targets.toarray() if hasattr(targets, "toarray") else np.asarray(targets)
    labels = targets.argmax(axis=1) if targets.ndim == 2 and targets.shape[1] > 1 else targets.reshape(-1)
    classes, places = np.unique(labels, return_inverse=True)
    if missing := [label for label in classes.tolist() if label not in weights]:
        raise ValueError(f"`class_weight` must contain all classes in the data, but lacks {missing[:10]}.")
    return np.array([weights[label] for label in classes.tolist()])[places]
