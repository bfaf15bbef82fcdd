// Seeded random programs. They are on integers, which wrap, so that no order of summing changes a bit, and any
// difference from the scalar evaluator is a fault in fusion, scheduling or memory planning.
#pragma once

#include <vector>

#include "compiler/program.h"

namespace tensormill::ir {

struct RandomProgram {
  Program program;
  std::vector<Tensor> inputs;  // Any other order of their elements is valid too.
};

// One extent of each input is multiplied by `scale`: the first, or any.
RandomProgram random_program(unsigned seed, int64_t scale, bool scales_rows);

}  // namespace tensormill::ir
