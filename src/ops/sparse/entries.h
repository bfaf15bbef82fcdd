// A sparse tensor as the ops see it: three inputs in a row, which are the coordinates, the values and the dense shape.
#pragma once

#include <algorithm>
#include <compare>
#include <span>
#include <string>
#include <vector>

#include "ops/array/rows.h"
#include "ops/family.h"

namespace tensormill::ops {

// For shape rules: the number of entries and of axes, as far as they are known.
struct SparseShape {
  int64_t count = kUnknown;
  int64_t rank = kUnknown;

  // Throws if the three inputs from `first` on, which are `step` apart, disagree.
  static SparseShape of(const Inference& op, int first = 0, int step = 1);

  std::vector<Shape> parts() const { return {{count, rank}, {count}, {rank}}; }
};

// Declares three inputs or outputs, named with this prefix, whose values have the type T.
OpDef& sparse_input(OpDef& op, const std::string& prefix);
OpDef& sparse_output(OpDef& op, const std::string& prefix);

using Point = std::span<const int64_t>;

// In row-major order, for points of one rank. Those of a matrix take no branch, which would often be mispredicted.
inline std::strong_ordering compare(Point a, Point b) {
  if (a.size() == 2) {
    const auto sign = [&](int axis) {
      return static_cast<int>(a[axis] > b[axis]) - static_cast<int>(a[axis] < b[axis]);
    };
    return 2 * sign(0) + sign(1) <=> 0;
  }
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
}

inline bool precedes(Point a, Point b) { return std::is_lt(compare(a, b)); }

// The rows of an int64 matrix, which must outlive this.
class Points {
 public:
  explicit Points(const Tensor& matrix) : first_(matrix.data<const int64_t>()), rank_(matrix.dims()[1]) {}
  Point operator[](int64_t row) const { return {first_ + row * rank_, static_cast<size_t>(rank_)}; }

 private:
  const int64_t* first_;
  int64_t rank_;
};

inline Point point_at(const Tensor& points, int64_t row) { return Points(points)[row]; }

// Equal neighbours are in order.
bool are_in_order(const Tensor& points);

// The rows of such a matrix in row-major order of the points, and otherwise in their own.
Dims sorted_order(const Tensor& points);

// Where each point lies in a row-major array. Throws for a point outside it; and if `is_ordered`, for one that does not
// come after the point before.
Dims positions_in(const Dims& shape, const Tensor& points, bool is_ordered = false);
void check_points(const Dims& shape, const Tensor& points, bool is_ordered = false);

// Only the shapes of the parts have been checked, and that no extent is negative.
struct Sparse {
  Tensor indices;
  Tensor values;
  Dims shape;

  static Sparse of(const KernelContext& op, int first = 0, int step = 1);

  int64_t count() const { return values.size(); }
  int rank() const { return static_cast<int>(shape.size()); }
  Point operator[](int64_t entry) const { return point_at(indices, entry); }

  // Copies of those entries.
  Sparse take(const Dims& entries) const { return {take_rows(indices, entries), take_rows(values, entries), shape}; }
  Sparse sorted() const { return are_in_order(indices) ? *this : take(sorted_order(indices)); }

  // One coordinate, to be changed by the maker of the indices.
  int64_t& coordinate(int64_t entry, int axis) const { return indices.data<int64_t>()[entry * rank() + axis]; }

  std::vector<Tensor> parts() const { return {indices, values, Tensor::of_integers(DType::kInt64, shape)}; }
};

// The entries of all the parts, which have one dtype and the rank of `shape`, in a new tensor of that shape.
Sparse all_entries(std::span<const Sparse> parts, DType dtype, Dims shape);

// For each of `points`, the element of `values` beside the equal point among `known`, or else zero.
Tensor look_up(const Tensor& known, const Tensor& values, const Tensor& points);

}  // namespace tensormill::ops
