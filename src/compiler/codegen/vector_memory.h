// LLVM IR that moves one vector of elements between memory and registers, and touches nothing beyond its live lanes.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "compiler/codegen/cpu_target.h"
#include "compiler/codegen/scalar_emitter.h"

namespace tensormill::codegen {

// Lane j lies j * stride + offsets[j] elements after `first`.
struct VectorAddress {
  DType dtype;
  llvm::Value* first;
  llvm::Value* stride = nullptr;   // Null means 1.
  llvm::Value* offsets = nullptr;  // Null means 0.
  llvm::Value* live = nullptr;     // The number of leading lanes that exist, from 1 to lanes - 1. Null means all.

  bool is_contiguous() const { return stride == nullptr && offsets == nullptr; }
};

// Serves the one function in which `builder` stands. It emits no branch: blocks are what makes compiling slow.
class VectorMemory {
 public:
  VectorMemory(Builder& builder, const CpuTarget& target) : b_(builder), target_(target) {}

  // pointer + elements
  llvm::Value* advance(DType dtype, llvm::Value* pointer, llvm::Value* elements);

  llvm::Value* load_scalar(DType dtype, llvm::Value* pointer);
  void store_scalar(DType dtype, llvm::Value* pointer, llvm::Value* value);

  // Lanes that do not exist hold harmless values.
  llvm::Value* load(const VectorAddress& address);

  // Where lanes collide, the last one wins.
  void store(const VectorAddress& address, llvm::Value* values);

  // Visits each lane in order. One that does not exist points to scratch memory.
  void for_each_lane(const VectorAddress& address, llvm::function_ref<void(int lane, llvm::Value* pointer)> visit);

  // How many elements each lane lies after `first`.
  llvm::Value* lane_positions(const VectorAddress& address);

  // True in the lanes that exist.
  llvm::Value* mask(llvm::Value* live);

 private:
  llvm::Value* lane_numbers();
  llvm::Type* memory_type(DType dtype);
  llvm::Value* from_memory(DType dtype, llvm::Value* value);
  llvm::Value* to_memory(DType dtype, llvm::Value* value);

  llvm::Value* load_pieces(const VectorAddress& address);
  void store_pieces(const VectorAddress& address, llvm::Value* values);
  llvm::Value* has_piece(llvm::Value* live, int length);
  llvm::Value* piece_pointer(const VectorAddress& address, int length, llvm::Value* otherwise);

  bool can_gather(DType dtype) const { return target_.has_masks && size_of(dtype) >= 4; }
  llvm::Value* lane_pointers(const VectorAddress& address);
  llvm::Value* lane_pointer(const VectorAddress& address, int lane, llvm::Value* otherwise);

  // Where loads and stores of missing lanes go. They are apart, so that no load waits for a store.
  llvm::Value* zeros();
  llvm::Value* scratch();

  Builder& b_;
  const CpuTarget& target_;
  llvm::Value* zeros_ = nullptr;
  llvm::Value* scratch_ = nullptr;
};

// `length` consecutive lanes of a vector.
llvm::Value* slice(Builder& builder, llvm::Value* vector, int begin, int length);

}  // namespace tensormill::codegen
