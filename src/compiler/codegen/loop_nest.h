// LLVM IR for a whole kernel on a CPU: scalar outer loops around one row, which runs in vectors.
#pragma once

#include "compiler/codegen/cpu_target.h"
#include "compiler/kernel.h"

namespace llvm {
class Function;
}

namespace tensormill::codegen {

// Fills in `function`, which is empty and has the signature of an ir::KernelFunction.
void emit_loop_nest(const ir::Kernel& kernel, const CpuTarget& target, llvm::Function& function);

}  // namespace tensormill::codegen
