// The plain meaning of a program, one element at a time. It folds constants, runs the dtypes that kernels lack, and is
// the reference that compiled code is tested against.
#pragma once

#include <span>
#include <vector>

#include "compiler/program.h"

namespace tensormill::ir {

// The result of an instruction other than an input, as a vector. A failed check throws InstructionError.
// A write reuses a base that nothing else can see.
Tensor evaluate(const Instruction& instruction, std::span<const Tensor> operands);

// The program's outputs, as vectors that may share elements with its constants. It makes the updates too.
std::vector<Tensor> evaluate(const Program& program, std::span<const Tensor> inputs);

}  // namespace tensormill::ir
