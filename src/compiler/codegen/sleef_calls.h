// The CPU's MathLibrary: calls of SLEEF's vector functions, which are accurate to 1 ulp (erfc to 1.5).
#pragma once

#include "compiler/codegen/cpu_target.h"
#include "compiler/codegen/scalar_emitter.h"

namespace tensormill::codegen {

// The operands are scalars, or vectors that fill whole registers. A scalar goes through the vector function too, so
// that a result does not depend on whether its operand was broadcast.
llvm::Value* call_sleef(Builder& builder, const CpuTarget& target, ir::Fn fn, std::span<llvm::Value* const> operands);

}  // namespace tensormill::codegen
