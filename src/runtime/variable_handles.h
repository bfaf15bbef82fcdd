// A variable's handle as a tensor, for where it is passed as data.
#pragma once

#include "runtime/variable.h"

namespace tensormill {

Tensor handle_of(Variable& variable);
Variable* variable_in(const Tensor& tensor);  // Null for any other tensor.

}  // namespace tensormill
