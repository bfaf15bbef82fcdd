// The value that fills what an op leaves unset.
#pragma once

#include "compiler/value.h"

namespace tensormill::ops {

// Zeros, or empty strings.
inline ir::Value zeros(ir::Builder& builder, DType dtype, const Dims& dims) {
  if (kPlainTypes.contains(dtype)) return full(builder, dtype, dims, 0);
  return broadcast_to(constant(builder, Tensor(dtype, {})), dims);
}

}  // namespace tensormill::ops
