// Arithmetic on gradients, which may be numbers, or lists and optionals of them to any depth.
#pragma once

#include "graph/op_contexts.h"

namespace tensormill::ops {

Tensor zeroed(const Tensor& x);
Tensor added(KernelContext& op, const Tensor& a, const Tensor& b);

}  // namespace tensormill::ops
