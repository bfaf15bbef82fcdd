#include "compiler/codegen/vector_memory.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace tensormill::codegen {
namespace {

using ir::Fn;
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

Value* VectorMemory::lane_numbers() {
  const auto numbers = sequence(0, lanes_);
  return llvm::ConstantDataVector::get(b_.getContext(), llvm::SmallVector<uint64_t>(numbers.begin(), numbers.end()));
}

Value* VectorMemory::lane_positions(const VectorAddress& address) {
  Value* positions = lane_numbers();
  if (address.stride != nullptr) positions = b_.CreateMul(positions, b_.CreateVectorSplat(lanes_, address.stride));
  return address.offsets == nullptr ? positions : b_.CreateAdd(positions, address.offsets);
}

Value* VectorMemory::lane_pointers(const VectorAddress& address) {
  return advance(address.dtype, address.first, lane_positions(address));
}

Value* VectorMemory::lane_pointer(const VectorAddress& address, int lane, Value* if_missing) {
  if (address.tail != nullptr && lane == lanes_ - 1) return if_missing;
  Value* position = b_.getInt64(lane);
  if (address.stride != nullptr) position = b_.CreateMul(position, address.stride);
  if (address.offsets != nullptr) position = b_.CreateAdd(position, b_.CreateExtractElement(address.offsets, lane));
  Value* pointer = advance(address.dtype, address.first, position);
  if (address.tail == nullptr || lane == 0) return pointer;
  return b_.CreateSelect(b_.CreateICmpUGT(address.tail->count, b_.getInt64(lane)), pointer, if_missing);
}

Tail VectorMemory::tail_of(Value* extent) {
  Value* count = b_.CreateAnd(extent, lanes_ - 1);
  Value* limit = b_.CreateVectorSplat(lanes_, b_.CreateTrunc(count, b_.getInt32Ty()));
  return {count, b_.CreateSub(b_.CreateTrunc(lane_numbers(), limit->getType()), limit)};
}

Value* VectorMemory::mask(const Tail* tail) {
  return tail == nullptr ? b_.getAllOnesMask(llvm::ElementCount::getFixed(lanes_)) : b_.CreateIsNeg(tail->signs);
}

Value* VectorMemory::load_scalar(DType dtype, Value* pointer) {
  return from_memory(dtype, b_.CreateAlignedLoad(memory_type(dtype), pointer, alignment_of(dtype)));
}

void VectorMemory::prefetch(Value* pointer) {
  // For reading, into every level, and data rather than code.
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {pointer->getType()},
                     {pointer, b_.getInt32(0), b_.getInt32(3), b_.getInt32(1)});
}

Value* VectorMemory::load(const VectorAddress& address) {
  const DType dtype = address.dtype;
  const llvm::Align alignment = alignment_of(dtype);
  auto* type = llvm::FixedVectorType::get(memory_type(dtype), lanes_);
  Value* values = llvm::Constant::getNullValue(type);
  if (address.is_contiguous()) {
    if (address.tail == nullptr) {
      values = b_.CreateAlignedLoad(type, address.first, alignment);
    } else if (can_mask_loads(dtype)) {
      values = b_.CreateMaskedLoad(type, address.first, alignment, mask(address.tail), values);
    } else {
      values = load_pieces(address);
    }
  } else if (const std::optional<Span> span = can_mask_loads(dtype) ? span_of(address) : std::nullopt) {
    values = load_span(dtype, *span);
  } else if (can_gather(dtype)) {
    values = b_.CreateMaskedGather(type, lane_pointers(address), alignment, mask(address.tail), values);
  } else {
    for (int lane = 0; lane < lanes_; ++lane) {
      Value* element = b_.CreateAlignedLoad(memory_type(dtype), lane_pointer(address, lane, zeros()), alignment);
      values = b_.CreateInsertElement(values, element, lane);
    }
  }
  return from_memory(dtype, values);
}

std::optional<VectorMemory::Span> VectorMemory::span_of(const VectorAddress& address) {
  const auto* constant = llvm::dyn_cast_or_null<llvm::ConstantInt>(address.stride);
  if (constant == nullptr || constant->isZero() || address.offsets != nullptr) return std::nullopt;
  const auto stride = static_cast<int>(constant->getSExtValue());
  const int lowest = std::min(stride * (lanes_ - 1), 0);
  Span span{.first = advance(address.dtype, address.first, b_.getInt64(lowest))};
  span.lanes.assign(static_cast<size_t>(std::abs(stride)) * lanes_, lanes_);
  for (int lane = 0; lane < lanes_; ++lane) span.lanes[span.places.emplace_back(lane * stride - lowest)] = lane;
  auto* words = llvm::FixedVectorType::get(b_.getInt32Ty(), lanes_);
  Value* signs = address.tail != nullptr ? address.tail->signs : llvm::Constant::getAllOnesValue(words);
  span.mask = b_.CreateIsNeg(b_.CreateShuffleVector(signs, llvm::Constant::getNullValue(words), span.lanes));
  return span;
}

Value* VectorMemory::load_span(DType dtype, const Span& span) {
  auto* type = llvm::FixedVectorType::get(memory_type(dtype), span.lanes.size());
  Value* all =
      b_.CreateMaskedLoad(type, span.first, alignment_of(dtype), span.mask, llvm::Constant::getNullValue(type));
  return b_.CreateShuffleVector(all, span.places);
}

Value* VectorMemory::combine(Fn fn, DType dtype, Value* old_values, Value* values) {
  return emitter_.emit(fn, dtype, dtype, std::array{old_values, values});
}

void VectorMemory::store(DType dtype, Value* pointer, Fn fn, Value* values) {
  if (fn != Fn::kCopy) {
    Value* old_values =
        b_.CreateAlignedLoad(values->getType()->getWithNewType(memory_type(dtype)), pointer, alignment_of(dtype));
    values = combine(fn, dtype, from_memory(dtype, old_values), values);
  }
  b_.CreateAlignedStore(to_memory(dtype, values), pointer, alignment_of(dtype));
}

void VectorMemory::store(std::span<const VectorStore> stores) {
  llvm::SmallVector<VectorStore> in_pieces;
  for (const VectorStore& one : stores) {
    const auto& [address, fn, values] = one;
    if (!address.is_contiguous()) {
      scatter(one);
    } else if (address.tail == nullptr) {
      store(address.dtype, address.first, fn, values);
    } else if (masks_ == Masks::kAll && fn == Fn::kCopy) {
      b_.CreateMaskedStore(to_memory(address.dtype, values), address.first, alignment_of(address.dtype),
                           mask(address.tail));
    } else {
      // A column reduction loads what the last row stored, and a masked store would not forward that.
      in_pieces.push_back(one);
    }
  }
  if (!in_pieces.empty()) store_pieces(in_pieces);
}

void VectorMemory::scatter(const VectorStore& one) {
  const auto& [address, fn, values] = one;
  if (const std::optional<Span> span = masks_ == Masks::kAll ? span_of(address) : std::nullopt) {
    const DType dtype = address.dtype;
    Value* result = fn == Fn::kCopy ? values : combine(fn, dtype, from_memory(dtype, load_span(dtype, *span)), values);
    result = to_memory(dtype, result);
    result = b_.CreateShuffleVector(result, llvm::PoisonValue::get(result->getType()), span->lanes);
    b_.CreateMaskedStore(result, span->first, alignment_of(dtype), span->mask);
    return;
  }
  if (fn == Fn::kCopy && can_gather(address.dtype)) {
    b_.CreateMaskedScatter(values, lane_pointers(address), alignment_of(address.dtype), mask(address.tail));
    return;
  }
  for (int lane = 0; lane < lanes_ - (address.tail != nullptr ? 1 : 0); ++lane) {
    store(address.dtype, lane_pointer(address, lane, scratch()), fn, b_.CreateExtractElement(values, lane));
  }
}

// Without masks, a partial vector moves in one piece for each bit of its length: 7 = 4 + 2 + 1.

Value* VectorMemory::has_piece(const Tail& tail, int length) {
  return b_.CreateIsNotNull(b_.CreateAnd(tail.count, length));
}

Value* VectorMemory::piece_pointer(const VectorAddress& address, int length) {
  if (2 * length == lanes_) return address.first;
  return advance(address.dtype, address.first, b_.CreateAnd(address.tail->count, b_.getInt64(-2 * length)));
}

Value* VectorMemory::load_pieces(const VectorAddress& address) {
  Value* rest = llvm::Constant::getNullValue(llvm::FixedVectorType::get(memory_type(address.dtype), 1));
  for (int length = 1; length < lanes_; length *= 2) {
    Value* exists = has_piece(*address.tail, length);
    Value* pointer = b_.CreateSelect(exists, piece_pointer(address, length), zeros());
    Value* piece = b_.CreateAlignedLoad(rest->getType(), pointer, alignment_of(address.dtype));
    rest = b_.CreateShuffleVector(length == 1 ? piece : blend(b_, exists, piece, rest), rest, sequence(0, 2 * length));
  }
  return rest;
}

// The stores share their branches, which go the same way in every row. Each piece moves the next one to lane 0.
void VectorMemory::store_pieces(std::span<const VectorStore> stores) {
  Values rest;
  for (const VectorStore& one : stores) rest.push_back(to_memory(one.address.dtype, one.values));
  for (int length = lanes_ / 2; length >= 1; length /= 2) {
    Values fronts;
    for (Value* values : rest) fronts.push_back(slice(b_, values, 0, length));
    rest = emit_if(b_, has_piece(*stores[0].address.tail, length), fronts, [&](Values& next) {
      for (size_t i = 0; i < stores.size(); ++i) {
        const VectorAddress& address = stores[i].address;
        store(address.dtype, piece_pointer(address, length), stores[i].fn,
              from_memory(address.dtype, slice(b_, rest[i], 0, length)));
        next[i] = slice(b_, rest[i], length, length);
      }
    });
  }
}

Value* VectorMemory::zeros() {
  if (zeros_ == nullptr) {
    auto* type = llvm::ArrayType::get(b_.getInt64Ty(), lanes_ / 2);
    // The module owns it.
    zeros_ = new llvm::GlobalVariable(*b_.GetInsertBlock()->getModule(), type, /*isConstant=*/true,
                                      llvm::GlobalValue::PrivateLinkage, llvm::Constant::getNullValue(type), "zeros");
  }
  return zeros_;
}

Value* VectorMemory::scratch() {
  if (scratch_ == nullptr) {
    llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
    scratch_ = Builder(&entry, entry.begin()).CreateAlloca(b_.getInt64Ty());
  }
  return scratch_;
}

}  // namespace tensormill::codegen
