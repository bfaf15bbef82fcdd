#include "compiler/codegen/grid_thread.h"

#include <fmt/core.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>

#include "compiler/grid/kernel.h"

namespace tensormill::codegen {
namespace {

using ir::Fn;
using llvm::Value;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

llvm::Align alignment_of(DType dtype, size_t count) {
  return llvm::Align(std::min<size_t>(size_of(dtype) * count, 16));
}

llvm::AtomicRMWInst::BinOp atomic_instruction(Fn fn, DType dtype) {
  using Op = llvm::AtomicRMWInst;
  if (size_of(dtype) < 4) return Op::BAD_BINOP;
  if (kFloatTypes.contains(dtype)) return fn == Fn::kAdd ? Op::FAdd : Op::BAD_BINOP;
  const bool is_signed = kSignedIntegerTypes.contains(dtype);
  switch (fn) {
    case Fn::kAdd: return Op::Add;
    case Fn::kMin: return is_signed ? Op::Min : Op::UMin;
    case Fn::kMax: return is_signed ? Op::Max : Op::UMax;
    default: return Op::BAD_BINOP;
  }
}

}  // namespace

GridThread::GridThread(Builder& builder)
    : b_(builder),
      emitter_(builder, [this](Fn fn, auto operands) { return call_libdevice(name_of(fn), operands); }),
      thread_(b_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {}, {})),
      block_(b_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}, {})) {}

void GridThread::meet_block() { b_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier0, {}, {}); }

Value* GridThread::call_libdevice(std::string_view name, std::span<Value* const> operands) {
  llvm::Type* type = operands.front()->getType();
  const llvm::FunctionCallee callee = b_.GetInsertBlock()->getModule()->getOrInsertFunction(
      fmt::format("__nv_{}{}", name, type->isFloatTy() ? "f" : ""),
      llvm::FunctionType::get(type, llvm::SmallVector<llvm::Type*>(operands.size(), type), /*isVarArg=*/false));
  return b_.CreateCall(callee, {operands.data(), operands.size()});
}

Value* GridThread::map(Fn fn, DType from, DType to, std::span<Value* const> operands) {
  // LLVM's own remainder for this target is only approximate.
  if (fn == Fn::kRem && operands.front()->getType()->isFloatingPointTy()) return call_libdevice("fmod", operands);
  return emitter_.emit(fn, from, to, operands);
}

Value* GridThread::combine(Fn fn, DType dtype, Value* x, Value* y) { return map(fn, dtype, dtype, std::array{x, y}); }

Value* GridThread::word(int index, llvm::Type* type) {
  Value* words = b_.GetInsertBlock()->getParent()->getArg(0);
  return b_.CreateAlignedLoad(type, b_.CreateConstInBoundsGEP1_32(b_.getInt64Ty(), words, index), llvm::Align(8));
}

Value* GridThread::word(int index, DType dtype) { return from_memory(dtype, word(index, memory_type(dtype))); }

Value* GridThread::element(int word_of_address, DType dtype, Value* position) {
  Value* array = b_.CreateIntToPtr(word(word_of_address, b_.getInt64Ty()), b_.getPtrTy(kGlobalSpace));
  return b_.CreateGEP(memory_type(dtype), array, position);
}

Value* GridThread::shared(size_t byte, DType dtype, Value* thread) {
  llvm::Type* type = llvm::ArrayType::get(b_.getInt8Ty(), kSharedBytes * ir::kBlockThreads);
  if (shared_ == nullptr) {
    shared_ = new llvm::GlobalVariable(*b_.GetInsertBlock()->getModule(), type, /*isConstant=*/false,
                                       llvm::GlobalValue::InternalLinkage, llvm::UndefValue::get(type), "totals",
                                       nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    shared_->setAlignment(llvm::Align(8));
  }
  return b_.CreateGEP(memory_type(dtype), b_.CreateConstGEP1_64(b_.getInt8Ty(), shared_, byte * ir::kBlockThreads),
                      thread);
}

Values GridThread::load(DType dtype, Value* address, int count) {
  llvm::Type* type = count == 1 ? memory_type(dtype) : llvm::FixedVectorType::get(memory_type(dtype), count);
  Value* bits = b_.CreateAlignedLoad(type, address, alignment_of(dtype, count));
  Values values;
  for (int i = 0; i < count; ++i)
    values.push_back(from_memory(dtype, count == 1 ? bits : b_.CreateExtractElement(bits, i)));
  return values;
}

void GridThread::store(DType dtype, Value* address, const Values& values) {
  Value* bits = to_memory(dtype, values.front());
  if (values.size() > 1) bits = b_.CreateVectorSplat(values.size(), bits);
  for (size_t i = 1; i < values.size(); ++i) bits = b_.CreateInsertElement(bits, to_memory(dtype, values[i]), i);
  b_.CreateAlignedStore(bits, address, alignment_of(dtype, values.size()));
}

// Most of what a scatter sends is often the identity, which need not queue at the memory.
void GridThread::combine_atomically(Fn fn, DType dtype, Value* address, Value* value) {
  constexpr llvm::AtomicOrdering kRelaxed = llvm::AtomicOrdering::Monotonic;
  const llvm::Align alignment = alignment_of(dtype, 1);
  llvm::Type* integer = b_.getIntNTy(8 * size_of(dtype));
  const auto bits_of = [&](Value* x) { return b_.CreateBitCast(to_memory(dtype, x), integer); };
  emit_if(b_, b_.CreateICmpNE(bits_of(value), bits_of(identity(fn, dtype))), {}, [&](Values&) {
    if (const auto instruction = atomic_instruction(fn, dtype); instruction != llvm::AtomicRMWInst::BAD_BINOP) {
      b_.CreateAtomicRMW(instruction, address, value, alignment, kRelaxed);
      return;
    }
    emit_do_while(b_, {b_.CreateAlignedLoad(integer, address, alignment)}, [&](Values& seen) {
      Value* total = combine(fn, dtype, from_memory(dtype, b_.CreateBitCast(seen[0], memory_type(dtype))), value);
      Value* exchange = b_.CreateAtomicCmpXchg(address, seen[0], bits_of(total), alignment, kRelaxed, kRelaxed);
      seen[0] = b_.CreateExtractValue(exchange, 0);
      return b_.CreateNot(b_.CreateExtractValue(exchange, 1));
    });
  });
}

llvm::Type* GridThread::memory_type(DType dtype) {
  return dtype == DType::kBool ? b_.getInt8Ty() : register_type(b_.getContext(), dtype);
}

Value* GridThread::to_memory(DType dtype, Value* value) {
  return dtype == DType::kBool ? b_.CreateZExt(value, b_.getInt8Ty()) : value;
}

Value* GridThread::from_memory(DType dtype, Value* bits) {
  return dtype == DType::kBool ? b_.CreateIsNotNull(bits) : bits;
}

}  // namespace tensormill::codegen
