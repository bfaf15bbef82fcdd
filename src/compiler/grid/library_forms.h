#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/program.h"

namespace tensormill::ir {

// Puts each product in the form that a GPU's libraries take:
//  - one whose operands and result are all half precision is no longer widened;
//  - a convolution's filter has its output channels first, and its padding is the same at both ends;
//  - one of at most `largest_looped` multiplications becomes loops, which fuse with their neighbours, and so does a
//  convolution that `has_library` refuses.
Program use_library_forms(const Program& program, int64_t largest_looped,
                          absl::FunctionRef<bool(const Convolution&, DType)> has_library);

}  // namespace tensormill::ir
