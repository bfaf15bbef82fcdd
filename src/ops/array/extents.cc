#include "ops/array/extents.h"

namespace tensormill::ops {

int64_t add_extents(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw invalid_argument("Dimension {} + {} is too large", a, b);
  return sum;
}

int64_t multiply_extents(int64_t a, int64_t b) { return a == 0 || b == 0 ? 0 : Shape{a, b}.size(); }

Shape leading(const Shape& shape, int end) {
  if (!shape.with_rank_at_least(end).has_rank()) return Shape::of_rank(end);
  return Dims(shape.dims().begin(), shape.dims().begin() + end);
}

Shape trailing(const Shape& shape, int begin) {
  if (!shape.with_rank_at_least(begin).has_rank()) return {};
  return Dims(shape.dims().begin() + begin, shape.dims().end());
}

Shape joined(std::initializer_list<Shape> shapes) {
  Dims dims;
  for (const Shape& shape : shapes) {
    if (!shape.has_rank()) return {};
    dims.insert(dims.end(), shape.dims().begin(), shape.dims().end());
  }
  return dims;
}

Shape with_axis(const Shape& shape, int64_t axis, int64_t extent) {
  if (!shape.has_rank()) return {};
  Dims dims = shape.dims();
  dims.insert(dims.begin() + normalize_axis(axis, shape.rank() + 1), extent);
  return dims;
}

Shape after_prefix(const Shape& shape, const Shape& prefix) {
  if (!shape.has_rank() || !prefix.has_rank()) return {};
  if (shape.rank() < prefix.rank() || !leading(shape, prefix.rank()).is_compatible_with(prefix)) {
    throw invalid_argument("Shape {} must start with {}", to_string(shape), to_string(prefix));
  }
  return trailing(shape, prefix.rank());
}

std::optional<int64_t> scalar_integer(const Inference& op, int index) {
  op.input(index).with_rank(0);
  const std::optional<Dims> value = op.integers(index);
  return value ? std::optional(value->front()) : std::nullopt;
}

int64_t scalar_extent(const Inference& op, int index) {
  const std::optional<int64_t> extent = scalar_integer(op, index);
  if (extent.value_or(0) < 0) throw invalid_argument("Dimension {} must be >= 0", *extent);
  return extent.value_or(kUnknown);
}

int common_rank(const Shape& tensor, const Shape& per_axis) {
  const int64_t length = per_axis.with_rank(1)[0];
  if (tensor.has_rank() && length != kUnknown && length != tensor.rank()) {
    throw invalid_argument("Expected {} values, one for each axis of shape {}, but got {}", tensor.rank(),
                           to_string(tensor), length);
  }
  return tensor.has_rank() ? tensor.rank() : Shape::of_rank(length).rank();
}

}  // namespace tensormill::ops
