// The product of a sparse matrix and a dense one on the CPU, split over the thread pool. Any thread may call it.
#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace tensormill::cpu {

// Sets the matrix c to a b, where a has `values` at the int64 pairs in `points`, in any order. `row_axis` tells which
// of a pair is the row. For float32 and float64, and a `c` that is not empty. The bits depend only on the operands, the
// machine and the thread count. Gives false if a point lies outside a.
bool multiply_sparse(const Tensor& points, int row_axis, const Tensor& values, const Tensor& b, const Tensor& c);

}  // namespace tensormill::cpu
