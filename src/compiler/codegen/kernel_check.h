#pragma once

#include "compiler/kernel.h"

namespace tensormill::codegen {

// Throws kInternal unless every statement has the operands and dtypes that its kind and function call for. A generator
// may then take those for granted.
void check_kernel(const ir::Kernel& kernel);

}  // namespace tensormill::codegen
