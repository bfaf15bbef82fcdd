"""Nested structures: lists, tuples, named tuples and mappings, whose leaves are anything else.

A mapping's values are visited in the order of its sorted keys.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tensormill.framework.exports import export


@export("nest.is_nested")
def is_nested(seq: Any) -> bool:
    return isinstance(seq, (list, tuple, Mapping))


def children(structure: Any) -> list[Any]:
    return [structure[key] for key in sorted(structure)] if isinstance(structure, Mapping) else list(structure)


def like(structure: Any, items: list[Any]) -> Any:
    """A container of the type of `structure`, holding `items` in place of its values, in its own order."""
    cls = type(structure)
    if isinstance(structure, Mapping):
        pairs = zip(structure, items, strict=True)
        return cls(structure.default_factory, pairs) if isinstance(structure, defaultdict) else cls(pairs)
    return cls(*items) if hasattr(structure, "_fields") else cls(items)


@export("nest.flatten")
def flatten(structure: Any) -> list[Any]:
    if not is_nested(structure):
        return [structure]
    return [leaf for child in children(structure) for leaf in flatten(child)]


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    if isinstance(structure, Mapping):
        packed = {key: _pack(structure[key], leaves) for key in sorted(structure)}
        return like(structure, [packed[key] for key in structure])
    return like(structure, [_pack(child, leaves) for child in structure])


@export("nest.pack_sequence_as")
def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    count = len(flatten(structure))
    if count != len(flat_sequence):
        raise ValueError(f"The structure has {count} elements, but the flat sequence has {len(flat_sequence)}")
    return _pack(structure, iter(flat_sequence))


@export("nest.assert_same_structure")
def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    if not is_nested(nest1) and not is_nested(nest2):
        return
    both_nested = is_nested(nest1) and is_nested(nest2)
    both_mappings = isinstance(nest1, Mapping) and isinstance(nest2, Mapping)
    if both_nested and check_types and not both_mappings and type(nest1).__name__ != type(nest2).__name__:
        raise TypeError(f"The two structures don't have the same sequence type: {nest1!r} and {nest2!r}")
    if not both_nested or len(nest1) != len(nest2) or (both_mappings and set(nest1) != set(nest2)):
        raise ValueError(f"The two structures don't have the same nested structure: {nest1!r} and {nest2!r}")
    for first, second in zip(children(nest1), children(nest2), strict=True):
        assert_same_structure(first, second, check_types)


@export("nest.map_structure")
def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return _pack(structure[0], iter([func(*leaves) for leaves in zip(*map(flatten, structure), strict=True)]))


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """The parts of `input_tree` that stand where `shallow_tree` has its leaves."""
    if not is_nested(shallow_tree):
        return [input_tree]
    if not is_nested(input_tree):
        raise TypeError(f"If shallow structure is a sequence, input must also be a sequence, not {type(input_tree)}.")
    if len(shallow_tree) != len(input_tree):
        raise ValueError(f"The two structures don't have the same sequence length: {shallow_tree!r}, {input_tree!r}")
    pairs = zip(children(shallow_tree), children(input_tree), strict=True)
    return [part for shallow, deep in pairs for part in flatten_up_to(shallow, deep)]


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any) -> Any:
    parts = zip(*(flatten_up_to(shallow_tree, tree) for tree in inputs), strict=True)
    return _pack(shallow_tree, iter([func(*each) for each in parts]))


is_sequence = is_nested
