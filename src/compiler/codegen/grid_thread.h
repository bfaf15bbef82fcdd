// LLVM IR for what a thread of an NVIDIA GPU can do beyond arithmetic: know itself, reach memory, and meet its block.
#pragma once

#include "compiler/codegen/scalar_emitter.h"

namespace tensormill::codegen {

class GridThread {
 public:
  // The builder is at the start of a kernel.
  explicit GridThread(Builder& builder);

  llvm::Value* thread() const { return thread_; }  // Within its block, as an int32.
  llvm::Value* block() const { return block_; }
  void meet_block();

  // fn(operands), as ScalarEmitter::emit gives it.
  llvm::Value* map(ir::Fn fn, DType from, DType to, std::span<llvm::Value* const> operands);
  llvm::Value* combine(ir::Fn fn, DType dtype, llvm::Value* x, llvm::Value* y);
  llvm::Value* identity(ir::Fn fn, DType dtype) { return emitter_.identity(fn, dtype); }

  // The lowest bytes of a word of the arguments.
  llvm::Value* word(int index, llvm::Type* type);
  llvm::Value* word(int index, DType dtype);

  // An element of the array whose address is in a word.
  llvm::Value* element(int word, DType dtype, llvm::Value* position);

  // An element of the block's own memory, which has kSharedBytes for each thread. A row of elements, one for each
  // thread, starts at `byte` times the number of threads.
  static constexpr size_t kSharedBytes = 64;
  llvm::Value* shared(size_t byte, DType dtype, llvm::Value* thread);

  // Neighbouring elements, aligned as one.
  Values load(DType dtype, llvm::Value* address, int count = 1);
  void store(DType dtype, llvm::Value* address, const Values& values);

  void combine_atomically(ir::Fn fn, DType dtype, llvm::Value* address, llvm::Value* value);

 private:
  llvm::Value* call_libdevice(std::string_view name, std::span<llvm::Value* const> operands);
  llvm::Type* memory_type(DType dtype);
  llvm::Value* to_memory(DType dtype, llvm::Value* value);
  llvm::Value* from_memory(DType dtype, llvm::Value* bits);

  Builder& b_;
  ScalarEmitter emitter_;
  llvm::Value* thread_;
  llvm::Value* block_;
  llvm::GlobalVariable* shared_ = nullptr;
};

}  // namespace tensormill::codegen
