#include "base/shape.h"

#include <algorithm>

#include "base/error.h"

namespace tensormill {
namespace {

void check_rank(int64_t rank) {
  if (rank < 0 || rank > kMaxRank) throw invalid_argument("Rank {} is outside the limit of {}", rank, kMaxRank);
}

std::string join(const Dims& dims, bool mark_unknown) {
  std::string text;
  for (int64_t extent : dims) {
    if (!text.empty()) text += ',';
    text += mark_unknown && extent == kUnknown ? "?" : std::to_string(extent);
  }
  return '[' + text + ']';
}

}  // namespace

int64_t element_count(const Dims& dims) {
  // Zeros are set aside, so that every stride of an empty array fits too.
  int64_t count = 1;
  bool empty = false;
  for (int64_t extent : dims) {
    if (extent < 0) throw invalid_argument("Shape {} has a negative dimension", to_string(dims));
    empty |= extent == 0;
    if (extent != 0 && __builtin_mul_overflow(count, extent, &count)) {
      throw invalid_argument("Shape {} has more than 2**63 elements", to_string(dims));
    }
  }
  return empty ? 0 : count;
}

Dims row_major_strides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw invalid_argument("Axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string to_string(const Dims& dims) { return join(dims, false); }

Shape::Shape(Dims dims) : dims_(std::move(dims)), has_rank_(true) {
  check_rank(std::ssize(dims_));
  for (int64_t extent : dims_) {
    if (extent < kUnknown) throw invalid_argument("Dimension {} must be >= 0", extent);
  }
}

Shape Shape::of_rank(int64_t rank) {
  if (rank == kUnknown) return {};
  check_rank(rank);
  return Dims(rank, kUnknown);
}

bool Shape::is_known() const { return has_rank_ && std::ranges::find(dims_, kUnknown) == dims_.end(); }

Shape Shape::with_rank(int rank) const {
  if (!has_rank_) return of_rank(rank);
  if (rank != this->rank()) throw invalid_argument("Shape must be rank {} but is rank {}", rank, this->rank());
  return *this;
}

Shape Shape::with_rank_at_least(int rank) const {
  if (has_rank_ && this->rank() < rank) {
    throw invalid_argument("Shape must be at least rank {} but is rank {}", rank, this->rank());
  }
  return *this;
}

bool Shape::admits(const Dims& dims) const {
  return !has_rank_ ||
         std::ranges::equal(dims_, dims, [](int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; });
}

int64_t merge(int64_t a, int64_t b) {
  if (a == kUnknown) return b;
  if (b != kUnknown && a != b) throw invalid_argument("Dimensions must be equal, but are {} and {}", a, b);
  return a;
}

Shape merge(const Shape& a, const Shape& b) {
  if (!a.is_compatible_with(b)) throw invalid_argument("Shapes {} and {} are incompatible", to_string(a), to_string(b));
  if (!a.has_rank() || !b.has_rank()) return a.has_rank() ? a : b;
  Dims dims = a.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = merge(dims[axis], b.dims()[axis]);
  return dims;
}

Shape either(const Shape& a, const Shape& b) {
  if (!a.has_rank() || a.rank() != b.rank()) return {};
  Dims dims = a.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != b.dims()[axis]) dims[axis] = kUnknown;
  }
  return dims;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return {};
  const Dims& shorter = (a.rank() < b.rank() ? a : b).dims();
  Dims dims = (a.rank() < b.rank() ? b : a).dims();
  int64_t* extent = dims.end() - shorter.size();
  for (int64_t other : shorter) {
    if (*extent == 1 || (*extent == kUnknown && other != 1)) {
      *extent = other;
    } else if (other != 1 && other != kUnknown && other != *extent) {
      throw invalid_argument("Incompatible shapes: {} vs. {}", to_string(a), to_string(b));
    }
    ++extent;
  }
  return dims;
}

std::string to_string(const Shape& shape) { return shape.has_rank() ? join(shape.dims(), true) : "<unknown>"; }

}  // namespace tensormill
