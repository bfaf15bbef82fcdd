#include "ops/sparse/entries.h"

#include "base/tensor_rows.h"

namespace tensormill::ops {

SparseShape SparseShape::of(const Inference& op, int first, int step) {
  const Shape lengths{op.input(first + step).with_rank(1)[0], op.input(first + 2 * step).with_rank(1)[0]};
  const Shape indices = merge(op.input(first), lengths);
  if (indices[1] > kMaxRank) throw invalid_argument("A sparse tensor cannot have {} axes", indices[1]);
  return {indices[0], indices[1]};
}

OpDef& sparse_input(OpDef& op, const std::string& prefix) {
  return op.input(prefix + "indices: int64").input(prefix + "values: T").input(prefix + "shape: int64");
}

OpDef& sparse_output(OpDef& op, const std::string& prefix) {
  return op.output(prefix + "indices: int64").output(prefix + "values: T").output(prefix + "shape: int64");
}

Dims sorted_order(const Tensor& points) {
  Dims order = first_rows(points.dims()[0]);
  const auto less = [&](int64_t a, int64_t b) {
    const auto [left, right] = std::ranges::mismatch(point_at(points, a), point_at(points, b));
    return left == point_at(points, a).end() ? a < b : *left < *right;
  };
  if (!std::is_sorted(order.begin(), order.end(), less)) std::sort(order.begin(), order.end(), less);
  return order;
}

void check_points(const Dims& shape, const Tensor& points, bool is_ordered) {
  for (int64_t row = 0; row < points.dims()[0]; ++row) {
    const Point point = point_at(points, row);
    const auto complain = [&](std::string_view fault) {
      return invalid_argument("indices[{}] = {} is {}", row, to_string(Dims(point.begin(), point.end())), fault);
    };
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (point[axis] < 0 || point[axis] >= shape[axis]) throw complain("out of bounds for shape " + to_string(shape));
    }
    if (is_ordered && row > 0 && !precedes(point_at(points, row - 1), point)) {
      throw complain(precedes(point, point_at(points, row - 1)) ? "out of order; tf.sparse.reorder sorts them"
                                                                : "repeated");
    }
  }
}

Dims positions_in(const Dims& shape, const Tensor& points, bool is_ordered) {
  element_count(shape);  // Throws if a position could overflow.
  check_points(shape, points, is_ordered);
  Dims positions(points.dims()[0]);
  for (int64_t row = 0; row < std::ssize(positions); ++row) {
    const Point point = point_at(points, row);
    for (size_t axis = 0; axis < shape.size(); ++axis) positions[row] = positions[row] * shape[axis] + point[axis];
  }
  return positions;
}

Sparse Sparse::of(const KernelContext& op, int first, int step) {
  Dims shape = op.input(first + 2 * step).integers();
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    throw invalid_argument("The dense shape {} has a negative extent", to_string(op.input(first + 2 * step)));
  }
  return {op.input(first), op.input(first + step), std::move(shape)};
}

Sparse all_entries(std::span<const Sparse> parts, DType dtype, Dims shape) {
  std::vector<Tensor> indices;
  std::vector<Tensor> values;
  int64_t count = 0;
  for (const Sparse& part : parts) {
    indices.push_back(part.indices);
    values.push_back(part.values);
    count += part.count();
  }
  return {join(DType::kInt64, {count, std::ssize(shape)}, indices), join(dtype, {count}, values), std::move(shape)};
}

Tensor look_up(const Tensor& known, const Tensor& values, const Tensor& points) {
  const Dims candidates = sorted_order(known);
  Dims rows(points.dims()[0], kNoRow);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const Point point = point_at(points, i);
    const auto* found = std::partition_point(candidates.begin(), candidates.end(),
                                             [&](int64_t row) { return precedes(point_at(known, row), point); });
    if (found != candidates.end() && std::ranges::equal(point_at(known, *found), point)) rows[i] = *found;
  }
  return take_rows(values, rows);
}

}  // namespace tensormill::ops
