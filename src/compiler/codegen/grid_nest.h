// LLVM IR for a whole kernel on a GPU: what one thread does in each phase.
#pragma once

#include "compiler/grid/kernel.h"

namespace llvm {
class Function;
}

namespace tensormill::codegen {

// Fills in `function`, which is empty and takes a pointer to the kernel's words.
void emit_grid_nest(const ir::GridKernel& kernel, llvm::Function& function);

}  // namespace tensormill::codegen
