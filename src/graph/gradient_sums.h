// Adding gradients, whether dense, sparse or lists, and their zeros.
#pragma once

#include <span>

#include "graph/op_contexts.h"

namespace tensormill {

// Floats and complex numbers do, and lists. The gradient of a handle is that of its variable's value.
bool carries_gradient(DType dtype);

Output zero_gradient(Output x);
Gradient sparse_zero_gradient(Output x, DType index_dtype);  // It has no rows.

Output dense(const Gradient& gradient);

// Sparse if all the terms are, and empty if there are none.
Gradient sum(std::span<const Gradient> terms);

}  // namespace tensormill
