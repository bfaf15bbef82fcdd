// Batches of tensors that differ in shape.
#pragma once

#include <span>

#include "base/tensor.h"

namespace tensormill::ops {

// The rows stacked, each filled out with the scalar `padding` (or with zeros or empty strings if there is none) to
// `row_shape`, in which kUnknown stands for the longest. Throws kDataLoss if a row does not fit.
Tensor stack_padded(DType dtype, const Dims& row_shape, std::span<const Tensor> rows, const Tensor& padding = {});

}  // namespace tensormill::ops
