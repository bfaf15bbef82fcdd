"""The functions of `tf.strings` that work on characters. Each string becomes a row on a new last axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.ops import array
from tensormill.ragged.tensor import RaggedTensor, as_ragged_or_dense, map_flat_values

_REPLACEMENT = 0xFFFD


def _rank(value: Any) -> int:
    if value.shape.rank is None:
        raise ValueError("The rank of the input must be known")
    return int(value.shape.rank)


def _all_ragged(value: Any) -> Any:
    """The same elements, whose innermost values are a vector."""
    if isinstance(value, RaggedTensor):
        return value.with_values(_all_ragged(value.values))
    return value if _rank(value) == 1 else _all_ragged(RaggedTensor.from_tensor(value))


def _split_each(input: Any, split: Callable[[Tensor], list[Tensor]]) -> list[Any]:
    """`split` gives the row splits for a vector of strings, and then each kind of piece."""
    strings = as_ragged_or_dense(input)
    if _rank(strings) == 0:
        return split(strings[None])[1:]
    strings = _all_ragged(strings)
    splits, *kinds = split(getattr(strings, "flat_values", strings))
    rows = [RaggedTensor(pieces, splits) for pieces in kinds]
    return [strings.with_flat_values(each) for each in rows] if isinstance(strings, RaggedTensor) else rows


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The code points, and the byte at which each starts."""
    options = input_encoding, errors, replacement_char, replace_control_characters
    with name_scope(name, "UnicodeDecodeWithOffsets", [input]):
        points, offsets = _split_each(input, lambda vector: list(raw_ops.UnicodeDecodeWithOffsets(vector, *options)))
    return points, offsets


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    options = input_encoding, errors, replacement_char, replace_control_characters
    with name_scope(name, "UnicodeDecode", [input]):
        return _split_each(input, lambda vector: list(raw_ops.UnicodeDecode(vector, *options)))[0]


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Any:
    """A string for each row of code points on the last axis."""

    def encode(points: Any) -> Any:
        if not isinstance(points, RaggedTensor):
            shape = array.shape(points, out_type=dtypes.int64)
            splits = array.range(raw_ops.Prod(shape[:-1], 0) + 1) * shape[-1]
            strings = array.reshape(encode(RaggedTensor(array.reshape(points, [-1]), splits)), shape[:-1])
            strings.set_shape(points.shape[:-1])
            return strings
        if _rank(points.values) > 1:
            return points.with_values(encode(points.values))
        return raw_ops.UnicodeEncode(points.values, points.row_splits, output_encoding, errors, replacement_char)

    with name_scope(name, "UnicodeEncode", [input]):
        return encode(as_ragged_or_dense(input))


def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The characters, and the byte at which each starts."""

    def characters(points: Tensor) -> Tensor:
        return unicode_encode(points[:, None], input_encoding, errors, replacement_char)

    with name_scope(name, "UnicodeSplitWithOffsets", [input]):
        points, offsets = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
        return map_flat_values(characters, points), offsets


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Any:
    return unicode_split_with_offsets(input, input_encoding, errors, replacement_char, name or "UnicodeSplit")[0]


def bytes_split(input: Any, name: str | None = None) -> Any:
    def split(vector: Tensor) -> list[Tensor]:
        indices, pieces, shape = raw_ops.StringSplit(vector, "", False)
        return [RaggedTensor.from_value_rowids(pieces, indices[:, 0], shape[0], validate=False).row_splits, pieces]

    with name_scope(name, "StringsByteSplit", [input]):
        return _split_each(input, split)[0]


def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    options = input_encoding, output_encoding, errors, replacement_char, replace_control_characters
    return map_flat_values(raw_ops.UnicodeTranscode, input, *options, name=name)


def unicode_script(input: Any, name: str | None = None) -> Any:
    """ICU's number for the script of each code point."""
    return map_flat_values(raw_ops.UnicodeScript, input, name=name)
