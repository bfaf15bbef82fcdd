// The elements of a tensor, where the graph alone decides them.
#pragma once

#include <cstdint>
#include <limits>

#include "graph/graph.h"

namespace tensormill {

// A constant's value, or that of a small computation on constants and static shapes. Otherwise no tensor.
Tensor static_value(Output output);

// Likewise, except that an int32 or int64 tensor may hold kUnknownElement, as the shape of a batch does.
Tensor partial_value(Output output);

inline constexpr int64_t kLargestStaticValue = 1024;  // In elements, for all but constants.
inline constexpr int64_t kUnknownElement = std::numeric_limits<int32_t>::min() + 1;

bool has_unknown_elements(const Tensor& partial);

}  // namespace tensormill
