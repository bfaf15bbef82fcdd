// LLVM IR that moves one vector of elements between memory and registers, and touches nothing beyond its live lanes.
#pragma once

#include <optional>
#include <span>

#include "compiler/codegen/cpu_target.h"
#include "compiler/codegen/scalar_emitter.h"

namespace tensormill::codegen {

// The lanes that exist in the partial vector at the end of a row.
struct Tail {
  llvm::Value* count;  // From 1 to lanes - 1.
  llvm::Value* signs;  // Negative in those lanes. Unlike a vector of bools, it costs nothing to keep in a register.
};

// Lane j lies j * stride + offsets[j] elements after `first`.
struct VectorAddress {
  DType dtype;
  llvm::Value* first;
  llvm::Value* stride = nullptr;   // Null means 1.
  llvm::Value* offsets = nullptr;  // Null means 0.
  const Tail* tail = nullptr;      // Null means that every lane exists.

  bool is_contiguous() const { return stride == nullptr && offsets == nullptr; }
};

// memory = fn(memory, values), or just `values` when fn is kCopy. Lanes that collide take effect in order.
struct VectorStore {
  VectorAddress address;
  ir::Fn fn;
  llvm::Value* values;
};

// Serves the one function in which `builder` stands.
class VectorMemory {
 public:
  VectorMemory(Builder& builder, ScalarEmitter& emitter, const CpuTarget& target)
      : b_(builder), emitter_(emitter), lanes_(target.lanes), masks_(target.masks) {}

  // pointer + elements
  llvm::Value* advance(DType dtype, llvm::Value* pointer, llvm::Value* elements);

  // How many elements each lane lies after `first`.
  llvm::Value* lane_positions(const VectorAddress& address);

  Tail tail_of(llvm::Value* extent);

  // True in the lanes that exist.
  llvm::Value* mask(const Tail* tail);

  llvm::Value* load_scalar(DType dtype, llvm::Value* pointer);

  // Any address will do.
  void prefetch(llvm::Value* pointer);

  // Lanes that do not exist hold harmless values.
  llvm::Value* load(const VectorAddress& address);

  // As VectorStore, for a scalar or for consecutive elements.
  void store(DType dtype, llvm::Value* pointer, ir::Fn fn, llvm::Value* values);

  // They must have one tail, and not overlap each other.
  void store(std::span<const VectorStore> stores);

 private:
  llvm::Type* memory_type(DType dtype);
  llvm::Value* from_memory(DType dtype, llvm::Value* value);
  llvm::Value* to_memory(DType dtype, llvm::Value* value);
  llvm::Value* combine(ir::Fn fn, DType dtype, llvm::Value* old_values, llvm::Value* values);

  // The consecutive elements that a small constant stride steps through, of which only some may be touched.
  struct Span {
    llvm::Value* first;
    llvm::Value* mask;
    llvm::SmallVector<int, 16> places;  // For each lane.
    llvm::SmallVector<int, 64> lanes;   // For each place; a gap has the first lane of a second vector.
  };
  std::optional<Span> span_of(const VectorAddress& address);
  llvm::Value* load_span(DType dtype, const Span& span);
  bool can_mask_loads(DType dtype) const {
    return masks_ == Masks::kAll || (masks_ == Masks::kWordLoads && size_of(dtype) >= 4);
  }

  llvm::Value* load_pieces(const VectorAddress& address);
  void store_pieces(std::span<const VectorStore> stores);
  llvm::Value* has_piece(const Tail& tail, int length);
  llvm::Value* piece_pointer(const VectorAddress& address, int length);

  bool can_gather(DType dtype) const { return masks_ == Masks::kAll && size_of(dtype) >= 4; }
  void scatter(const VectorStore& store);
  llvm::Value* lane_numbers();
  llvm::Value* lane_pointers(const VectorAddress& address);
  llvm::Value* lane_pointer(const VectorAddress& address, int lane, llvm::Value* if_missing);

  // Where loads and stores of missing lanes go. They are apart, so that no load waits for a store.
  llvm::Value* zeros();
  llvm::Value* scratch();

  Builder& b_;
  ScalarEmitter& emitter_;
  const int lanes_;
  const Masks masks_;
  llvm::Value* zeros_ = nullptr;
  llvm::Value* scratch_ = nullptr;
};

// `length` consecutive lanes of a vector.
llvm::Value* slice(Builder& builder, llvm::Value* vector, int begin, int length);

}  // namespace tensormill::codegen
