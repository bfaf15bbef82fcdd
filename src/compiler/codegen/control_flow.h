// Loops and branches in LLVM IR. Each takes the values that its body changes, and returns what they have become.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

namespace tensormill::codegen {

using Builder = llvm::IRBuilder<>;
using Values = llvm::SmallVector<llvm::Value*, 8>;

// Runs `body` until it returns false.
Values emit_do_while(Builder& builder, Values state, llvm::function_ref<llvm::Value*(Values& state)> body);

Values emit_if(Builder& builder, llvm::Value* condition, const Values& state,
               llvm::function_ref<void(Values& state)> body);

}  // namespace tensormill::codegen
