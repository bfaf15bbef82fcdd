"""`tf.nn`: rows of a table, which may be in several parts, looked up alone or in weighted bags."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import colocate_with, name_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.ops import array, math
from tensormill.ops.norms import clip_by_norm
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.reductions import cumprod, reduce_max, reduce_prod, reduce_sum


def _parts(params: Any) -> list[Any]:
    if isinstance(params, (list, tuple)) and len(params) == 1 and isinstance(params[0], PartitionedVariable):
        params = params[0]
    parts = list(params) if isinstance(params, (list, tuple, PartitionedVariable)) else [params]
    if params is None or not parts:
        raise ValueError("Need at least one param")
    return parts


def _rows(table: Any, ids: Tensor, name: str | None = None) -> Tensor:
    with colocate_with(table) if is_tensor(table) else nullcontext():
        return array.gather(table, ids, name=name)


def _locate(tables: list[Any], ids: Tensor, strategy: str) -> tuple[Tensor, Tensor]:
    """The part that has each id, and the row there. An id that is out of range gets a row that is."""
    count = len(tables)
    if strategy == "mod":
        return ids % count, ids // count
    if strategy != "div":
        raise ValueError(f"Unrecognized partition strategy: {strategy}")
    total = math.add_n([array.shape(table, out_type=ids.dtype)[0] for table in tables])
    length, longer = total // count, total % count
    part = math.maximum(ids // (length + 1), (ids - longer) // math.maximum(length, 1))
    part = math.minimum(math.maximum(part, 0), count - 1)
    return part, ids - part * length - math.minimum(part, longer)


def _partitioned_rows(tables: list[Any], ids: Tensor, strategy: str, name: str) -> Tensor:
    part, row = _locate(tables, array.reshape(ids, [-1]), strategy)
    rows, places = (
        raw_ops.DynamicPartition(x, math.cast(part, "int32"), len(tables)) for x in (row, array.range(array.size(row)))
    )
    found = array.dynamic_stitch(places, [_rows(*lookup) for lookup in zip(tables, rows, strict=True)], name)
    result = array.reshape(found, array.concat([array.shape(ids), array.shape(found)[1:]], 0))
    result.set_shape(ids.shape.concatenate(found.shape[1:]))
    return result


@export("nn.embedding_lookup")
def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """Ids are dealt to the parts of the table in turn ("mod"), or in consecutive runs ("div")."""
    tables = _parts(params)
    with name_scope(name, "embedding_lookup", [*tables, ids]) as scope:
        ids = convert_to_tensor(ids, name="ids")
        if len(tables) == 1:
            rows = _rows(tables[0], ids, scope)
        else:
            rows = _partitioned_rows(tables, ids, partition_strategy, scope)
        if max_norm is not None:
            rows = clip_by_norm(rows, max_norm, array.range(array.rank(ids), array.rank(rows)))
        return raw_ops.Identity(rows)


def _along_rows(vector: Tensor, like: Tensor) -> Tensor:
    return array.reshape(vector, array.concat([array.shape(vector), array.ones_like(array.shape(like)[1:])], 0))


def check_combiner(combiner: str) -> None:
    if combiner not in ("mean", "sqrtn", "sum"):
        raise ValueError("combiner must be one of 'mean', 'sqrtn' or 'sum'")


def _combine(rows: Tensor, weights: Tensor | None, bags: Tensor, count: Any, combiner: str, name: str | None) -> Tensor:
    """The weighted sum of each bag of rows, divided as the combiner says. An empty bag gives zeros."""
    check_combiner(combiner)
    weights = array.ones_like(bags, rows.dtype) if weights is None else math.cast(weights, rows.dtype)
    weighted = rows * _along_rows(weights, rows)
    weighted.set_shape(rows.shape)
    if combiner == "sum":
        return array.unsorted_segment_sum(weighted, bags, count, name)
    totals = array.unsorted_segment_sum(weighted, bags, count)
    sizes = array.unsorted_segment_sum(weights if combiner == "mean" else weights * weights, bags, count)
    result = math.divide_no_nan(totals, _along_rows(sizes if combiner == "mean" else math.sqrt(sizes), rows), name)
    result.set_shape(totals.shape)
    return result


@export("nn.embedding_lookup_sparse")
def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
) -> Tensor:
    """Combines the embeddings in each row of `sp_ids`, up to the last row that has any."""
    if not isinstance(sp_ids, SparseTensor) or not isinstance(sp_weights, SparseTensor | None):
        raise TypeError("sp_ids must be a SparseTensor, and sp_weights either None or a SparseTensor")
    with name_scope(name, "embedding_lookup_sparse", [sp_ids.values]) as scope:
        rows = embedding_lookup(params, sp_ids.values, partition_strategy, max_norm=max_norm)
        bags = sp_ids.indices[:, 0]
        count = math.maximum(reduce_max(bags), -1) + 1
        return _combine(rows, None if sp_weights is None else sp_weights.values, bags, count, combiner or "mean", scope)


@export("nn.safe_embedding_lookup_sparse")
def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str | None = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
) -> Tensor:
    """Combines along the last axis, without negative ids or, in a mean, weights that are not positive.

    A bag that is left empty gives the embedding of `default_id`, or zeros.
    """
    with name_scope(name, "embedding_lookup", [sparse_ids.values]) as scope:
        keep = sparse_ids.values >= 0
        if sparse_weights is not None and combiner != "sum":
            keep &= sparse_weights.values > 0
        kept = raw_ops.Where(keep)[:, 0]
        weights = None if sparse_weights is None else array.gather(sparse_weights.values, kept)
        extents = sparse_ids.dense_shape[:-1]
        strides, count = cumprod(extents, exclusive=True, reverse=True), reduce_prod(extents)
        bags = reduce_sum(array.gather(sparse_ids.indices, kept)[:, :-1] * strides, 1)

        def look_up(ids: Any) -> Tensor:
            return embedding_lookup(embedding_weights, ids, partition_strategy, max_norm=max_norm)

        rows = look_up(array.gather(sparse_ids.values, kept))
        combined = _combine(rows, weights, bags, count, combiner or "mean", None)
        if default_id is not None:
            is_empty = math.equal(array.unsorted_segment_sum(array.ones_like(bags), bags, count), 0)
            combined = math.where_v2(_along_rows(is_empty, rows), look_up([default_id]), combined)
        result = array.reshape(combined, array.concat([math.cast(extents, "int32"), array.shape(rows)[1:]], 0), scope)
        result.set_shape(sparse_ids.shape[:-1].concatenate(rows.shape[1:]))
        return result
