// Indexing by lists of coordinates: the last axis of the indices holds coordinates on the first axes of an array.
#pragma once

#include "compiler/value.h"
#include "ops/array/extents.h"

namespace tensormill::ops {

// The array as a matrix, with the first `axes` axes as its rows.
inline ir::Value as_rows(const ir::Value& x, int axes) {
  return reshape(x, {leading(x.dims(), axes).size(), trailing(x.dims(), axes).size()});
}

// The shape of the parts that the indices name.
inline Shape nd_gathered_shape(const Shape& array, const Shape& indices) {
  const int64_t depth = indices.with_rank_at_least(1)[-1];
  if (depth == kUnknown || !array.has_rank()) return {};
  if (depth > array.rank()) {
    throw invalid_argument("Indices with {} coordinates are too deep for shape {}", depth, to_string(array));
  }
  return joined({leading(indices, indices.rank() - 1), trailing(array, static_cast<int>(depth))});
}

// One coordinate of every list, checked against its axis.
inline ir::Value checked_coordinates(const ir::Value& indices, int64_t axis, int64_t extent) {
  const ir::Value lists = as_rows(indices, indices.rank() - 1);
  const ir::Value column = reshape(slice(lists, {0, axis}, {lists.dim(0), 1}), {lists.dim(0)});
  return checked_indices(column, extent, fmt::format("indices[..., {}]", axis));
}

// The row of as_rows(array, depth) that each list of coordinates names.
inline ir::Value nd_rows(const Dims& array, const ir::Value& indices) {
  ir::Value rows = full(indices.builder(), DType::kInt64, {as_rows(indices, indices.rank() - 1).dim(0)}, 0);
  for (int64_t axis = 0; axis < indices.dim(-1); ++axis) {
    rows = rows * array[axis] + checked_coordinates(indices, axis, array[axis]);
  }
  return rows;
}

// `base`, with each of the updates combined into the part that its coordinates name.
inline ir::Value scatter_nd(ir::Fn fn, const ir::Value& base, const ir::Value& indices, const ir::Value& updates) {
  const ir::Value rows = as_rows(base, static_cast<int>(indices.dim(-1)));
  return reshape(scatter(fn, rows, nd_rows(base.dims(), indices), as_rows(updates, indices.rank() - 1)), base.dims());
}

// The shape rule of an op whose inputs are an array, coordinates in it, and updates.
inline Shape nd_updated_shape(const Inference& op) {
  merge(nd_gathered_shape(op.input(0).with_rank_at_least(1), op.input(1)), op.input(2));
  return op.input(0);
}

}  // namespace tensormill::ops
