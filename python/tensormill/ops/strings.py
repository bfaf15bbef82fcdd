"""`tf.strings`, and the hashes and crosses of categorical features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export, export_from
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.ops import array, math

_CROSS_KEY = 0xDECAFCAFFE

_UNICODE = "decode", "decode_with_offsets", "encode", "script", "split", "split_with_offsets", "transcode"
export_from("tensormill.ragged.text", "strings.bytes_split", *(f"strings.unicode_{name}" for name in _UNICODE))


@export("strings.as_string", "dtypes.as_string", "as_string")
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    return raw_ops.AsString(input, precision, scientific, shortest, width, fill, name)


@export("strings.format")
def format(template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None) -> Tensor:
    """Puts the tensors in place of the placeholders, with `summarize` entries at each end of an axis, or all for -1."""
    return raw_ops.StringFormat([inputs] if is_tensor(inputs) else inputs, template, placeholder, summarize, name)


@export("strings.to_number", "string_to_number")
def to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: str | None = None, input: Any = None
) -> Tensor:
    return raw_ops.StringToNumber(either(string_tensor=string_tensor, input=input), out_type, name)


@export("strings.join", "string_join")
def join(inputs: Sequence[Any], separator: str = "", name: str | None = None) -> Tensor:
    return raw_ops.StringJoin(inputs, separator, name)


@export("strings.reduce_join", "reduce_join")
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    """Joins along each axis in the order given; by default from the last to the first."""
    inputs = convert_to_tensor(inputs)
    axis = either(axis=axis, reduction_indices=reduction_indices)
    if axis is None:
        rank = inputs.shape.rank
        axis = array.range(array.rank(inputs) - 1, -1, -1) if rank is None else np.arange(rank, dtype=np.int32)[::-1]
    return raw_ops.ReduceJoin(inputs, axis, either(False, keepdims=keepdims, keep_dims=keep_dims), separator, name)


def _as_result(pieces: SparseTensor, result_type: str) -> Any:
    from tensormill.ragged.tensor import RaggedTensor

    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type must be 'SparseTensor' or 'RaggedTensor', not {result_type!r}")
    return pieces if result_type == "SparseTensor" else RaggedTensor.from_sparse(pieces)


@export("string_split")
def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Splits a vector of strings at any one of the characters of `sep`; or, if that is empty, into bytes."""
    with name_scope(name, "StringSplit", [source]):
        pieces = raw_ops.StringSplit(source, either(" ", sep=sep, delimiter=delimiter), skip_empty)
        return _as_result(SparseTensor(*pieces), result_type)


@export("strings.split")
def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    """Splits as `str.split` does. The pieces are on a new last axis, and a scalar counts as a vector."""
    input = either(input=input, source=source)
    with name_scope(name, "StringSplit", [input]):
        input = convert_to_tensor(input, dtypes.string)
        rank = input.shape.rank or 1
        vector = input if input.shape.rank == 1 else array.reshape(input, [-1])
        rows = raw_ops.StringSplitV2(vector, "" if sep is None else sep, maxsplit)
        if rank == 1:
            return _as_result(SparseTensor(*rows), result_type)
        if result_type != "SparseTensor":
            raise ValueError(f"Only a vector of strings can be split into a {result_type}")
        shape = array.concat([array.shape(input, out_type=dtypes.int64), rows.shape[1:]], 0)
        return SparseTensor(raw_ops.SparseReshape(rows.indices, rows.shape, shape)[0], rows.values, shape)


@export("strings.strip", "string_strip")
def strip(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.StringStrip(input, name)


@export("strings.substr", "substr")
def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return raw_ops.Substr(input, pos, len, unit, name)


@export("strings.length")
def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return raw_ops.StringLength(input, unit, name)


@export("strings.lower")
def lower(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    return raw_ops.StringLower(input, encoding, name)


@export("strings.upper")
def upper(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    return raw_ops.StringUpper(input, encoding, name)


@export("strings.regex_full_match")
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    return (raw_ops.RegexFullMatch if is_tensor(pattern) else raw_ops.StaticRegexFullMatch)(input, pattern, name)


@export("strings.regex_replace", "regex_replace")
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    op = raw_ops.RegexReplace if is_tensor(pattern) or is_tensor(rewrite) else raw_ops.StaticRegexReplace
    return op(input, pattern, rewrite, replace_global, name)


@export("io.encode_base64", "encode_base64")
def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.EncodeBase64(input, pad, name)


@export("io.decode_base64", "decode_base64")
def decode_base64(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.DecodeBase64(input, name)


@export("io.decode_compressed", "decode_compressed")
def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Tensor:
    return raw_ops.DecodeCompressed(bytes, compression_type, name)


@export("strings.to_hash_bucket", "string_to_hash_bucket")
def to_hash_bucket(
    string_tensor: Any = None, num_buckets: int | None = None, name: str | None = None, input: Any = None
) -> Tensor:
    return raw_ops.StringToHashBucket(either(string_tensor=string_tensor, input=input), num_buckets, name)


@export("strings.to_hash_bucket_fast", "string_to_hash_bucket_fast")
def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    return raw_ops.StringToHashBucketFast(input, num_buckets, name)


@export("strings.to_hash_bucket_strong", "string_to_hash_bucket_strong")
def to_hash_bucket_strong(input: Any, num_buckets: int, key: Sequence[int], name: str | None = None) -> Tensor:
    return raw_ops.StringToHashBucketStrong(input, num_buckets, key, name)


@export("fingerprint")
def fingerprint(data: Any, method: Any = "farmhash64", name: str | None = None) -> Tensor:
    """Eight bytes for each row."""
    return raw_ops.Fingerprint(data, method, name)


def _cross(inputs: Sequence[Any], out_type: Any, num_buckets: int, hash_key: int, name: str | None) -> SparseTensor:
    if not isinstance(inputs, (list, tuple)) or not all(map(is_tensor, inputs)):
        raise TypeError("The inputs must be a list of tensors and SparseTensors")

    def widened(values: Tensor) -> Tensor:
        return values if values.dtype == dtypes.string else math.cast(values, dtypes.int64)

    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    parts = raw_ops.SparseCross(
        [x.indices for x in sparse],
        [widened(x.values) for x in sparse],
        [x.dense_shape for x in sparse],
        [widened(x) for x in inputs if not isinstance(x, SparseTensor)],
        hashed_output=out_type is dtypes.int64,
        num_buckets=num_buckets,
        hash_key=hash_key,
        out_type=out_type,
        internal_type=out_type,
        name=name,
    )
    return SparseTensor(*parts)


@export("sparse.cross")
def cross(inputs: Sequence[Any], name: str | None = None) -> SparseTensor:
    """For each row, every choice of one value from each matrix, as in "a_X_b". Sparse inputs come first."""
    return _cross(inputs, dtypes.string, 0, _CROSS_KEY, name)


@export("sparse.cross_hashed")
def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    return _cross(inputs, dtypes.int64, num_buckets, hash_key or _CROSS_KEY, name)
