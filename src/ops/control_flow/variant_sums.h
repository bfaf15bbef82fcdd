// Arithmetic on gradients, which may be numbers, or lists and optionals of them to any depth.
#pragma once

#include "base/tensor.h"

namespace tensormill::ops {

Tensor zeroed(const Tensor& x);
Tensor added(const Tensor& a, const Tensor& b);

}  // namespace tensormill::ops
