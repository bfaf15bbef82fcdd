// Dims are the extents of an actual tensor. A Shape is what is known of them before a step runs.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

namespace tensormill {

using Dims = absl::InlinedVector<int64_t, 5>;

inline constexpr int64_t kUnknown = -1;
inline constexpr int kMaxRank = 254;

// The product of the extents. Throws if one is negative, or the product overflows.
int64_t element_count(const Dims& dims);

// The distance in elements between neighbours on each axis of a row-major array.
Dims row_major_strides(const Dims& dims);

// An axis counted from the front, given one in [-rank, rank). Throws for any other.
int normalize_axis(int64_t axis, int rank);

std::string to_string(const Dims& dims);

class Shape {
 public:
  Shape() = default;  // Even the rank is unknown; a scalar is Shape::scalar().
  Shape(Dims dims);   // Extents may be kUnknown.
  Shape(std::initializer_list<int64_t> dims) : Shape(Dims(dims)) {}

  static Shape scalar() { return Dims{}; }
  static Shape of_rank(int64_t rank);

  bool has_rank() const { return has_rank_; }
  int rank() const { return has_rank_ ? static_cast<int>(dims_.size()) : static_cast<int>(kUnknown); }
  const Dims& dims() const { return dims_; }  // Empty if the rank is unknown.
  bool is_known() const;

  // An extent, or kUnknown. A negative axis counts from the back.
  int64_t operator[](int64_t axis) const { return has_rank_ ? dims_[normalize_axis(axis, rank())] : kUnknown; }

  // The number of elements, or kUnknown.
  int64_t size() const { return is_known() ? element_count(dims_) : kUnknown; }

  // This shape, refined by the given knowledge. They throw if it contradicts the shape.
  Shape with_rank(int rank) const;
  Shape with_rank_at_least(int rank) const;

  bool admits(const Dims& dims) const;
  bool is_compatible_with(const Shape& other) const { return !other.has_rank_ || admits(other.dims_); }
  bool operator==(const Shape&) const = default;

 private:
  Dims dims_;
  bool has_rank_ = false;
};

// What is known of one extent or shape that both describe. They throw on a contradiction.
int64_t merge(int64_t a, int64_t b);
Shape merge(const Shape& a, const Shape& b);

// What is known of a shape that may be either.
Shape either(const Shape& a, const Shape& b);

// The result of NumPy's broadcasting. Throws if the two do not broadcast.
Shape broadcast(const Shape& a, const Shape& b);

std::string to_string(const Shape& shape);

}  // namespace tensormill
