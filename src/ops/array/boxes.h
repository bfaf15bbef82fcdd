// Copies between a dense tensor and a part of another, for the kernels of slices that move. A result is in the memory
// of its source.
#pragma once

#include "compiler/layout.h"
#include "graph/op_contexts.h"

namespace tensormill::ops {

// The elements of `whole` at the layout's positions, under the extents `dims`.
Tensor copy_box(KernelContext& op, const Tensor& whole, const ir::Layout& box, const Dims& dims);

// Zeros of extents `dims`, but for the elements of `part` at the layout's positions.
Tensor among_zeros(KernelContext& op, const Tensor& part, const ir::Layout& box, const Dims& dims);

}  // namespace tensormill::ops
