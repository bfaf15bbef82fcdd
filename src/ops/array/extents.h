// Arithmetic on partly known extents and shapes, for shape rules.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "graph/op_contexts.h"

namespace tensormill::ops {

using PartialIntegers = std::vector<std::optional<int64_t>>;

// kUnknown if either is, except that zero times anything is zero. They throw on overflow.
int64_t add_extents(int64_t a, int64_t b);
int64_t multiply_extents(int64_t a, int64_t b);

// The axes of a shape before `end`, and from `begin` on. They throw if the shape has too few.
Shape leading(const Shape& shape, int end);
Shape trailing(const Shape& shape, int begin);

// The axes of each shape in turn.
Shape joined(std::initializer_list<Shape> shapes);

// `shape` with a new axis. A negative `axis` counts from the back of the result.
Shape with_axis(const Shape& shape, int64_t axis, int64_t extent);

// The part of `shape` that follows `prefix`. Throws unless it can start with that.
Shape after_prefix(const Shape& shape, const Shape& prefix);

// The value of a known_input that must be a scalar, if it is known yet.
std::optional<int64_t> scalar_integer(const Inference& op, int index);

// The same for one that is an extent, so must not be negative; or kUnknown.
int64_t scalar_extent(const Inference& op, int index);

// The rank of a tensor, given also a vector that has one element for each of its axes; or kUnknown.
int common_rank(const Shape& tensor, const Shape& per_axis);

}  // namespace tensormill::ops
