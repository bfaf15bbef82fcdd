// Grouping equal elements without sorting them. They are compared by ==, so -0 joins 0 and each NaN stands alone.
#pragma once

#include "base/tensor.h"

namespace tensormill::ops {

// The groups are numbered in order of first appearance.
struct Groups {
  Dims numbers;  // For each element.
  Dims firsts;   // For each group, the place of its first element.
};

// For real numbers, bools and strings, in fewer than 2^32 groups.
Groups group_equal_elements(const Tensor& x);

}  // namespace tensormill::ops
