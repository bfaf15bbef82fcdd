#include "compiler/codegen/vector_memory.h"

#include <llvm/IR/Module.h>

#include <numeric>

namespace tensormill::codegen {
namespace {

using llvm::Value;

llvm::Align alignment_of(DType dtype) { return llvm::Align(size_of(dtype)); }

llvm::SmallVector<int, 16> sequence(int begin, int length) {
  llvm::SmallVector<int, 16> numbers(length);
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

// x86 has no conditional move of vectors: a scalar condition would become a branch.
Value* blend(Builder& b, Value* condition, Value* x, Value* y) {
  const auto* type = llvm::cast<llvm::FixedVectorType>(x->getType());
  return b.CreateSelect(b.CreateVectorSplat(type->getNumElements(), condition), x, y);
}

}  // namespace

Value* slice(Builder& builder, Value* vector, int begin, int length) {
  return builder.CreateShuffleVector(vector, sequence(begin, length));
}

llvm::Type* VectorMemory::memory_type(DType dtype) {
  return dtype == DType::kBool ? b_.getInt8Ty() : register_type(b_.getContext(), dtype);
}

Value* VectorMemory::from_memory(DType dtype, Value* value) {
  return dtype == DType::kBool ? b_.CreateIsNotNull(value) : value;
}

Value* VectorMemory::to_memory(DType dtype, Value* value) {
  return dtype == DType::kBool ? b_.CreateZExt(value, value->getType()->getWithNewBitWidth(8)) : value;
}

Value* VectorMemory::advance(DType dtype, Value* pointer, Value* elements) {
  return b_.CreateGEP(memory_type(dtype), pointer, elements);
}

Value* VectorMemory::load_scalar(DType dtype, Value* pointer) {
  return from_memory(dtype, b_.CreateAlignedLoad(memory_type(dtype), pointer, alignment_of(dtype)));
}

void VectorMemory::store_scalar(DType dtype, Value* pointer, Value* value) {
  b_.CreateAlignedStore(to_memory(dtype, value), pointer, alignment_of(dtype));
}

Value* VectorMemory::lane_numbers() {
  const auto numbers = sequence(0, target_.lanes);
  return llvm::ConstantDataVector::get(b_.getContext(), llvm::SmallVector<uint64_t>(numbers.begin(), numbers.end()));
}

Value* VectorMemory::mask(Value* live) {
  if (live == nullptr) return b_.getAllOnesMask(llvm::ElementCount::getFixed(target_.lanes));
  Value* limit = b_.CreateVectorSplat(target_.lanes, b_.CreateTrunc(live, b_.getInt32Ty()));
  return b_.CreateICmpSLT(b_.CreateTrunc(lane_numbers(), limit->getType()), limit);
}

Value* VectorMemory::load(const VectorAddress& address) {
  const DType dtype = address.dtype;
  auto* type = llvm::FixedVectorType::get(memory_type(dtype), target_.lanes);
  Value* values = llvm::Constant::getNullValue(type);
  if (address.is_contiguous()) {
    if (address.live == nullptr) {
      values = b_.CreateAlignedLoad(type, address.first, alignment_of(dtype));
    } else if (target_.has_masks) {
      values = b_.CreateMaskedLoad(type, address.first, alignment_of(dtype), mask(address.live), values);
    } else {
      values = load_pieces(address);
    }
  } else if (can_gather(dtype)) {
    values = b_.CreateMaskedGather(type, lane_pointers(address), alignment_of(dtype), mask(address.live), values);
  } else {
    for (int lane = 0; lane < target_.lanes; ++lane) {
      Value* element =
          b_.CreateAlignedLoad(memory_type(dtype), lane_pointer(address, lane, zeros()), alignment_of(dtype));
      values = b_.CreateInsertElement(values, element, lane);
    }
  }
  return from_memory(dtype, values);
}

void VectorMemory::store(const VectorAddress& address, Value* values) {
  const llvm::Align alignment = alignment_of(address.dtype);
  values = to_memory(address.dtype, values);
  if (address.is_contiguous()) {
    if (address.live == nullptr) {
      b_.CreateAlignedStore(values, address.first, alignment);
    } else if (target_.has_masks) {
      b_.CreateMaskedStore(values, address.first, alignment, mask(address.live));
    } else {
      store_pieces(address, values);
    }
  } else if (can_gather(address.dtype)) {
    b_.CreateMaskedScatter(values, lane_pointers(address), alignment, mask(address.live));
  } else {
    for_each_lane(address, [&](int lane, Value* pointer) {
      b_.CreateAlignedStore(b_.CreateExtractElement(values, lane), pointer, alignment);
    });
  }
}

void VectorMemory::for_each_lane(const VectorAddress& address, llvm::function_ref<void(int, Value*)> visit) {
  for (int lane = 0; lane < target_.lanes; ++lane) visit(lane, lane_pointer(address, lane, scratch()));
}

// Without quick masks, a partial vector moves in one piece for each bit of its length: 7 = 4 + 2 + 1. NEON has no
// masks; those of AVX2 skip bytes, are microcoded on AMD, and do not forward a store to the next load.

Value* VectorMemory::has_piece(Value* live, int length) { return b_.CreateIsNotNull(b_.CreateAnd(live, length)); }

Value* VectorMemory::piece_pointer(const VectorAddress& address, int length, Value* otherwise) {
  Value* start = 2 * length == target_.lanes ? b_.getInt64(0) : b_.CreateAnd(address.live, b_.getInt64(-2 * length));
  return b_.CreateSelect(has_piece(address.live, length), advance(address.dtype, address.first, start), otherwise);
}

Value* VectorMemory::load_pieces(const VectorAddress& address) {
  llvm::Type* element = memory_type(address.dtype);
  Value* rest = llvm::Constant::getNullValue(llvm::FixedVectorType::get(element, 1));
  for (int length = 1; length < target_.lanes; length *= 2) {
    Value* piece =
        b_.CreateAlignedLoad(rest->getType(), piece_pointer(address, length, zeros()), alignment_of(address.dtype));
    Value* front = length == 1 ? piece : blend(b_, has_piece(address.live, length), piece, rest);
    rest = b_.CreateShuffleVector(front, rest, sequence(0, 2 * length));
  }
  return rest;
}

void VectorMemory::store_pieces(const VectorAddress& address, Value* values) {
  for (int length = target_.lanes / 2; length >= 1; length /= 2) {
    Value* front = slice(b_, values, 0, length);
    b_.CreateAlignedStore(front, piece_pointer(address, length, scratch()), alignment_of(address.dtype));
    if (length > 1) values = blend(b_, has_piece(address.live, length), slice(b_, values, length, length), front);
  }
}

Value* VectorMemory::lane_positions(const VectorAddress& address) {
  Value* positions = lane_numbers();
  if (address.stride != nullptr)
    positions = b_.CreateMul(positions, b_.CreateVectorSplat(target_.lanes, address.stride));
  if (address.offsets != nullptr) positions = b_.CreateAdd(positions, address.offsets);
  return positions;
}

Value* VectorMemory::lane_pointers(const VectorAddress& address) {
  return advance(address.dtype, address.first, lane_positions(address));
}

Value* VectorMemory::lane_pointer(const VectorAddress& address, int lane, Value* otherwise) {
  if (address.live != nullptr && lane == target_.lanes - 1) return otherwise;
  Value* position = b_.getInt64(lane);
  if (address.stride != nullptr) position = b_.CreateMul(position, address.stride);
  if (address.offsets != nullptr) position = b_.CreateAdd(position, b_.CreateExtractElement(address.offsets, lane));
  Value* pointer = advance(address.dtype, address.first, position);
  if (address.live == nullptr || lane == 0) return pointer;
  return b_.CreateSelect(b_.CreateICmpUGT(address.live, b_.getInt64(lane)), pointer, otherwise);
}

Value* VectorMemory::zeros() {
  if (zeros_ == nullptr) {
    auto* type = llvm::ArrayType::get(b_.getInt64Ty(), target_.lanes / 2);
    // The module owns it.
    zeros_ = new llvm::GlobalVariable(*b_.GetInsertBlock()->getModule(), type, /*isConstant=*/true,
                                      llvm::GlobalValue::PrivateLinkage, llvm::Constant::getNullValue(type), "zeros");
  }
  return zeros_;
}

Value* VectorMemory::scratch() {
  if (scratch_ == nullptr) {
    llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
    scratch_ = Builder(&entry, entry.begin()).CreateAlloca(llvm::ArrayType::get(b_.getInt64Ty(), target_.lanes / 2));
  }
  return scratch_;
}

}  // namespace tensormill::codegen
