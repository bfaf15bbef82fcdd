// LLVM IR for the table of scalar functions. It takes scalars or vectors of any length, and knows no target.
#pragma once

#include <functional>
#include <span>

#include "compiler/codegen/control_flow.h"
#include "compiler/scalar_function.h"

namespace tensormill::codegen {

// How one element is held in a register: a bool is an i1, and a 16-bit float is its bits.
llvm::Type* register_type(llvm::LLVMContext& context, DType dtype);

// Emits a call of the target's maths library, on float32 or float64: kExp, kExpm1, kLog, kTanh, kErf to kAtan2,
// or kPow. The library spells each as name_of(fn) does.
using MathLibrary = std::function<llvm::Value*(ir::Fn fn, std::span<llvm::Value* const> operands)>;

class ScalarEmitter {
 public:
  ScalarEmitter(Builder& builder, MathLibrary library) : b_(builder), library_(std::move(library)) {}

  // fn(operands), which all have one length. `from` is the dtype of the last operand and `to` that of the result.
  // It may leave the builder in a new block. Throws if `fn` is not defined for `from`.
  llvm::Value* emit(ir::Fn fn, DType from, DType to, std::span<llvm::Value* const> operands);

  // The constant that leaves a reduction by `fn` unchanged.
  llvm::Value* identity(ir::Fn fn, DType dtype);

 private:
  llvm::Value* cast(llvm::Value* x, DType from, DType to);
  llvm::Value* widen_half(llvm::Value* bits, DType from);
  llvm::Value* narrow_to_half(llvm::Value* x, DType to);
  llvm::Value* truncate(llvm::Value* x, DType to);

  // In these, a function of one operand ignores `y`, and an undefined one gives null.
  llvm::Value* on_bools(ir::Fn fn, llvm::Value* x, llvm::Value* y);
  llvm::Value* on_integers(ir::Fn fn, bool is_signed, llvm::Value* x, llvm::Value* y);
  llvm::Value* on_floats(ir::Fn fn, llvm::Value* x, llvm::Value* y);

  llvm::Value* divide(ir::Fn fn, bool is_signed, llvm::Value* x, llvm::Value* y);
  llvm::Value* power(bool is_signed, llvm::Value* x, llvm::Value* y);

  // The register type of `dtype`, at the length of `model`.
  llvm::Type* type_like(llvm::Value* model, DType dtype);

  Builder& b_;
  MathLibrary library_;
};

}  // namespace tensormill::codegen
