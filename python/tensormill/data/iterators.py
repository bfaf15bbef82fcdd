"""Iterators, which give the elements of a dataset one in each step."""

from __future__ import annotations

from typing import Any

from tensormill import _core, raw_ops
from tensormill.data.structure import DatasetHandle, Described, decode, either, flat_attrs, stated_structure
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, name_scope
from tensormill.framework.tensor import Tensor


def _new_iterator(structure: Any, shared_name: str | None) -> Tensor:
    return raw_ops.IteratorV2(shared_name=shared_name or "", container="", **flat_attrs(structure))


@export("data.Iterator")
class Iterator(Described):
    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any,
        output_shapes: Any,
        output_classes: Any,
    ) -> None:
        self._iterator_resource = iterator_resource
        self._initializer = initializer
        self._structure = stated_structure(output_types, output_shapes, output_classes)
        self._string_handle = raw_ops.IteratorToStringHandle(iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> Iterator:
        """An iterator that `make_initializer` can set to any dataset of such elements."""
        resource = _new_iterator(stated_structure(output_types, output_shapes, output_classes), shared_name)
        return Iterator(resource, None, output_types, output_shapes, output_classes)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """The iterator whose `string_handle()` each step feeds."""
        attrs = flat_attrs(stated_structure(output_types, output_shapes, output_classes))
        resource = raw_ops.IteratorFromStringHandleV2(string_handle, **attrs)
        return Iterator(resource, None, output_types, output_shapes, output_classes)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("Iterator does not have an initializer.")
        return self._initializer

    def make_initializer(self, dataset: DatasetHandle, name: str | None = None) -> Operation:
        either(self._structure, dataset._structure)
        for ours, theirs in zip(nest.flatten(self._structure), nest.flatten(dataset._structure), strict=True):
            if not ours.shape.is_compatible_with(theirs.shape):
                raise TypeError(f"Expected output shapes {self.output_shapes!r}, but got {dataset.output_shapes!r}.")
        return raw_ops.MakeIterator(dataset._variant_tensor, self._iterator_resource, name=name or "make_initializer")

    def get_next(self, name: str | None = None) -> Any:
        """The next element. After the last, the step fails with OutOfRangeError."""
        tensors = raw_ops.IteratorGetNext(self._iterator_resource, **flat_attrs(self._structure), name=name)
        return decode(self._structure, tensors)

    def string_handle(self, name: str | None = None) -> Tensor:
        return (
            self._string_handle if name is None else raw_ops.IteratorToStringHandle(self._iterator_resource, name=name)
        )


def _iterator_of(dataset: DatasetHandle, resource: Tensor, initializer: Operation | None) -> Iterator:
    iterator = Iterator(resource, initializer, dataset.output_types, dataset.output_shapes, dataset.output_classes)
    iterator._structure = dataset._structure
    return iterator


@export("data.make_initializable_iterator")
def make_initializable_iterator(dataset: DatasetHandle, shared_name: str | None = None) -> Iterator:
    with dataset._variant_tensor.graph.as_default():
        resource = _new_iterator(dataset._structure, shared_name)
        return _iterator_of(dataset, resource, raw_ops.MakeIterator(dataset._variant_tensor, resource))


@export("data.make_one_shot_iterator")
def make_one_shot_iterator(dataset: DatasetHandle) -> Iterator:
    """An iterator that needs no initializer, for a dataset that needs no feed, table or other state."""
    with name_scope("OneShotIterator", values=[dataset._variant_tensor]) as scope:
        try:
            factory = _core.dataset_factory(dataset._variant_tensor, "dataset")
        except ValueError as error:
            raise ValueError(
                f"Failed to create a one-shot iterator for a dataset. {error}, and it cannot capture placeholders or "
                "stateful objects such as variables and lookup tables. Use `make_initializable_iterator()` instead."
            ) from None
        resource = raw_ops.OneShotIterator(dataset_factory=factory, **flat_attrs(dataset._structure), name=scope)
    return _iterator_of(dataset, resource, None)


@export("data.get_output_types")
def get_output_types(dataset_or_iterator: Described) -> Any:
    return dataset_or_iterator.output_types


@export("data.get_output_shapes")
def get_output_shapes(dataset_or_iterator: Described) -> Any:
    return dataset_or_iterator.output_shapes


@export("data.get_output_classes")
def get_output_classes(dataset_or_iterator: Described) -> Any:
    return dataset_or_iterator.output_classes
