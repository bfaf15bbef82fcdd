// The batched product that matrix ops are lowered to.
#pragma once

#include "compiler/value.h"

namespace tensormill::ops {

// As ir::dot, and for complex numbers too.
ir::Value multiply(const ir::Value& a, const ir::Value& b, const ir::Dot& geometry);

}  // namespace tensormill::ops
