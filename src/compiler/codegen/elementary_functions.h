// The transcendental functions of one operand. Those that networks spend time in are inline for float32, within 3 ulp:
// a call would spill every vector register. The rest come from the target's library.
#pragma once

#include "compiler/codegen/scalar_emitter.h"

namespace tensormill::codegen {

// fn(x), for a scalar or vector of float32 or float64.
llvm::Value* emit_elementary(Builder& builder, const MathLibrary& library, ir::Fn fn, llvm::Value* x);

}  // namespace tensormill::codegen
