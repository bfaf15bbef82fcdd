#include "ops/sparse/entries.h"

#include <array>
#include <utility>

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

bool are_in_order(const Tensor& points) {
  const Points rows(points);
  for (int64_t row = 1, count = points.dims()[0]; row < count; ++row) {
    if (precedes(rows[row], rows[row - 1])) return false;
  }
  return true;
}

Dims sorted_order(const Tensor& points) {
  Dims order = first_rows(points.dims()[0]);
  if (are_in_order(points)) return order;
  std::ranges::sort(order, [rows = Points(points)](int64_t a, int64_t b) {
    const std::strong_ordering ordering = compare(rows[a], rows[b]);
    return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
  });
  return order;
}

void check_points(const Dims& shape, const Tensor& points, bool is_ordered) {
  const Points rows(points);
  const std::span extents(shape);
  const auto complain = [&](int64_t row, std::string_view fault) {
    return invalid_argument("indices[{}] = {} is {}", row, to_string(Dims(rows[row].begin(), rows[row].end())), fault);
  };
  for (int64_t row = 0, count = points.dims()[0]; row < count; ++row) {
    const Point point = rows[row];
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (point[axis] < 0 || point[axis] >= extents[axis]) {
        throw complain(row, "out of bounds for shape " + to_string(shape));
      }
    }
    if (is_ordered && row > 0 && !precedes(rows[row - 1], point)) {
      throw complain(row, precedes(point, rows[row - 1]) ? "out of order; tf.sparse.reorder sorts them" : "repeated");
    }
  }
}

Dims positions_in(const Dims& shape, const Tensor& points, bool is_ordered) {
  element_count(shape);  // Throws if a position could overflow.
  Dims positions(points.dims()[0]);
  const auto place_all = [&](auto extents) {
    const auto* coordinate = points.data<const uint64_t>();  // A negative one is then too large.
    bool are_inside = true;
    bool are_rising = true;
    for (int64_t previous = -1; int64_t& position : positions) {
      uint64_t place = 0;
      for (const uint64_t extent : extents) {
        are_inside &= *coordinate < extent;
        place = place * extent + *coordinate++;
      }
      position = static_cast<int64_t>(place);
      are_rising &= std::exchange(previous, position) < position;
    }
    return are_inside && (are_rising || !is_ordered);
  };
  // Most are matrices, and with their rank known the loop over the axes is written out.
  const bool is_sound = shape.size() == 2 ? place_all(std::array{shape[0], shape[1]}) : place_all(std::span(shape));
  if (!is_sound) check_points(shape, points, is_ordered);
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
