#include "compiler/codegen/scalar_emitter.h"

#include <array>
#include <limits>

#include "base/error.h"
#include "compiler/codegen/elementary_functions.h"

namespace tensormill::codegen {
namespace {

using ir::Fn;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

Value* integer_like(Value* model, int64_t value) { return llvm::ConstantInt::getSigned(model->getType(), value); }
Value* float_like(Value* model, double value) { return llvm::ConstantFP::get(model->getType(), value); }

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, DType dtype) {
  if (dtype == DType::kBool) return llvm::Type::getInt1Ty(context);
  if (dtype == DType::kFloat32) return llvm::Type::getFloatTy(context);
  if (dtype == DType::kFloat64) return llvm::Type::getDoubleTy(context);
  if (!kRealTypes.contains(dtype)) throw unimplemented("A compiled kernel cannot hold {}", to_string(dtype));
  return llvm::Type::getIntNTy(context, 8 * size_of(dtype));
}

llvm::Type* ScalarEmitter::type_like(Value* model, DType dtype) {
  return model->getType()->getWithNewType(register_type(b_.getContext(), dtype));
}

Value* ScalarEmitter::emit(Fn fn, DType from, DType to, std::span<Value* const> operands) {
  Value* x = operands.front();
  Value* y = operands.back();
  if (fn == Fn::kCopy) return x;
  if (fn == Fn::kSelect) return b_.CreateSelect(x, operands[1], y);
  if (fn == Fn::kCast) return cast(x, from, to);
  if (fn == Fn::kBitcast) {
    if (size_of(from) != size_of(to)) throw invalid_argument("Cannot bitcast {} to {}", to_string(from), to_string(to));
    return from == DType::kBool || to == DType::kBool ? cast(x, from, to) : b_.CreateBitCast(x, type_like(x, to));
  }
  if (kHalfTypes.contains(from)) {
    const DType wide = to == from ? DType::kFloat32 : to;
    return cast(emit(fn, DType::kFloat32, wide, std::array{widen_half(x, from), widen_half(y, from)}), wide, to);
  }
  Value* result = from == DType::kBool         ? on_bools(fn, x, y)
                  : kFloatTypes.contains(from) ? on_floats(fn, x, y)
                                               : on_integers(fn, kSignedIntegerTypes.contains(from), x, y);
  if (result == nullptr) throw unimplemented("{} is not defined for {}", name_of(fn), to_string(from));
  return result;
}

Value* ScalarEmitter::identity(Fn fn, DType dtype) {
  if (kHalfTypes.contains(dtype)) return narrow_to_half(identity(fn, DType::kFloat32), dtype);
  llvm::Type* type = register_type(b_.getContext(), dtype);
  const auto pick = [&](double real, const llvm::APInt& integer) -> Value* {
    return type->isIntegerTy() ? llvm::ConstantInt::get(type, integer) : llvm::ConstantFP::get(type, real);
  };
  using llvm::APInt;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const unsigned bits = type->getScalarSizeInBits();
  const bool is_signed = kSignedIntegerTypes.contains(dtype);
  switch (fn) {
    case Fn::kAdd:
    case Fn::kOr: return pick(-0.0, APInt::getZero(bits));
    case Fn::kMul: return pick(1, APInt(bits, 1));
    case Fn::kAnd: return pick(1, APInt::getAllOnes(bits));
    case Fn::kMin: return pick(kInfinity, is_signed ? APInt::getSignedMaxValue(bits) : APInt::getMaxValue(bits));
    case Fn::kMax: return pick(-kInfinity, is_signed ? APInt::getSignedMinValue(bits) : APInt::getZero(bits));
    default: throw unimplemented("{} is not a reduction", name_of(fn));
  }
}

Value* ScalarEmitter::cast(Value* x, DType from, DType to) {
  if (from == to) return x;
  if (kHalfTypes.contains(from)) return cast(widen_half(x, from), DType::kFloat32, to);
  if (kHalfTypes.contains(to)) return narrow_to_half(cast(x, from, DType::kFloat32), to);

  llvm::Type* type = type_like(x, to);
  if (kFloatTypes.contains(from)) {
    if (to == DType::kBool) return b_.CreateFCmpUNE(x, float_like(x, 0));
    return kFloatTypes.contains(to) ? b_.CreateFPCast(x, type) : truncate(x, to);
  }
  if (to == DType::kBool) return b_.CreateIsNotNull(x);
  const bool is_signed = kSignedIntegerTypes.contains(from);
  if (kFloatTypes.contains(to)) return is_signed ? b_.CreateSIToFP(x, type) : b_.CreateUIToFP(x, type);
  return b_.CreateIntCast(x, type, is_signed);
}

Value* ScalarEmitter::widen_half(Value* bits, DType from) {
  llvm::Type* wide = type_like(bits, DType::kFloat32);
  if (from == DType::kFloat16) {
    return b_.CreateFPExt(b_.CreateBitCast(bits, wide->getWithNewType(b_.getHalfTy())), wide);
  }
  return b_.CreateBitCast(b_.CreateShl(b_.CreateZExt(bits, type_like(bits, DType::kUInt32)), 16), wide);
}

Value* ScalarEmitter::narrow_to_half(Value* x, DType to) {
  llvm::Type* narrow = type_like(x, to);
  if (to == DType::kFloat16) {
    return b_.CreateBitCast(b_.CreateFPTrunc(x, narrow->getWithNewType(b_.getHalfTy())), narrow);
  }
  constexpr int kQuietNan = 0x7fc0;
  Value* bits = b_.CreateBitCast(x, type_like(x, DType::kUInt32));
  Value* ties_to_even = b_.CreateAdd(b_.CreateAnd(b_.CreateLShr(bits, 16), 1), integer_like(bits, 0x7fff));
  Value* rounded = b_.CreateLShr(b_.CreateAdd(bits, ties_to_even), 16);
  return b_.CreateTrunc(b_.CreateSelect(b_.CreateFCmpUNO(x, x), integer_like(bits, kQuietNan), rounded), narrow);
}

Value* ScalarEmitter::truncate(Value* x, DType to) {
  // Few CPUs convert vectors to int64. A float32 beyond int32's range is a multiple of 256, so a byte need not.
  const bool through_int32 = to == DType::kInt32 || (size_of(to) == 1 && x->getType()->getScalarType()->isFloatTy());
  const double limit = through_int32 ? 0x1p31 : 0x1p63;
  Value* in_range = b_.CreateFCmpOLT(b_.CreateUnaryIntrinsic(Intrinsic::fabs, x), float_like(x, limit));
  Value* result = b_.CreateFPToSI(b_.CreateSelect(in_range, x, float_like(x, -limit)),
                                  type_like(x, through_int32 ? DType::kInt32 : DType::kInt64));
  if (to == DType::kUInt64) {
    Value* large = b_.CreateAnd(b_.CreateFCmpOGE(x, float_like(x, limit)), b_.CreateFCmpOLT(x, float_like(x, 0x1p64)));
    return b_.CreateSelect(large, b_.CreateFPToUI(x, result->getType()), result);
  }
  return b_.CreateTrunc(result, type_like(x, to));
}

Value* ScalarEmitter::on_bools(Fn fn, Value* x, Value* y) {
  switch (fn) {
    case Fn::kNot: return b_.CreateNot(x);
    case Fn::kAnd:
    case Fn::kMul:
    case Fn::kMin: return b_.CreateAnd(x, y);
    case Fn::kOr:
    case Fn::kAdd:
    case Fn::kMax: return b_.CreateOr(x, y);
    case Fn::kXor:
    case Fn::kNotEqual: return b_.CreateXor(x, y);
    default: {
      llvm::Type* byte = type_like(x, DType::kUInt8);
      Value* result = on_integers(fn, false, b_.CreateZExt(x, byte), b_.CreateZExt(y, byte));
      return result == nullptr ? nullptr : b_.CreateIsNotNull(result);
    }
  }
}

Value* ScalarEmitter::on_integers(Fn fn, bool is_signed, Value* x, Value* y) {
  const auto min = [&](Value* p, Value* q) {
    return b_.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, p, q);
  };
  const auto max = [&](Value* p, Value* q) {
    return b_.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, p, q);
  };
  const auto count = [&] {
    return min(max(y, integer_like(y, 0)), integer_like(y, y->getType()->getScalarSizeInBits() - 1));
  };
  switch (fn) {
    case Fn::kNeg: return b_.CreateNeg(x);
    case Fn::kAbs: return is_signed ? b_.CreateBinaryIntrinsic(Intrinsic::abs, x, b_.getFalse()) : x;
    case Fn::kNot: return b_.CreateNot(x);
    case Fn::kAdd: return b_.CreateAdd(x, y);
    case Fn::kSub: return b_.CreateSub(x, y);
    case Fn::kMul: return b_.CreateMul(x, y);
    case Fn::kDiv:
    case Fn::kRem: return divide(fn, is_signed, x, y);
    case Fn::kPow: return power(is_signed, x, y);
    case Fn::kMin: return min(x, y);
    case Fn::kMax: return max(x, y);
    case Fn::kAnd: return b_.CreateAnd(x, y);
    case Fn::kOr: return b_.CreateOr(x, y);
    case Fn::kXor: return b_.CreateXor(x, y);
    case Fn::kShiftLeft: return b_.CreateShl(x, count());
    case Fn::kShiftRight: return is_signed ? b_.CreateAShr(x, count()) : b_.CreateLShr(x, count());
    case Fn::kEqual: return b_.CreateICmpEQ(x, y);
    case Fn::kNotEqual: return b_.CreateICmpNE(x, y);
    case Fn::kLess: return is_signed ? b_.CreateICmpSLT(x, y) : b_.CreateICmpULT(x, y);
    case Fn::kLessEqual: return is_signed ? b_.CreateICmpSLE(x, y) : b_.CreateICmpULE(x, y);
    default: return nullptr;
  }
}

// The instruction can trap on a divisor of 0 or -1. For just those two, the quotient that we want is x * y.
Value* ScalarEmitter::divide(Fn fn, bool is_signed, Value* x, Value* y) {
  Value* one = integer_like(y, 1);
  Value* unsafe = is_signed ? b_.CreateICmpULE(b_.CreateAdd(y, one), one) : b_.CreateIsNull(y);
  Value* divisor = b_.CreateSelect(unsafe, one, y);
  if (fn == Fn::kRem) return is_signed ? b_.CreateSRem(x, divisor) : b_.CreateURem(x, divisor);
  return b_.CreateSelect(unsafe, b_.CreateMul(x, y), is_signed ? b_.CreateSDiv(x, divisor) : b_.CreateUDiv(x, divisor));
}

// Squares and multiplies until no lane has a bit of its exponent left.
Value* ScalarEmitter::power(bool is_signed, Value* x, Value* y) {
  Value* zero = integer_like(x, 0);
  Value* one = integer_like(x, 1);
  Value* negative = b_.CreateICmp(is_signed ? llvm::CmpInst::ICMP_SLT : llvm::CmpInst::ICMP_ULT, y, zero);
  const Values final_state = emit_do_while(b_, {one, x, b_.CreateSelect(negative, zero, y)}, [&](Values& state) {
    Value* base = state[1];
    Value* factor = b_.CreateSelect(b_.CreateIsNull(b_.CreateAnd(state[2], 1)), one, base);
    state = {b_.CreateMul(state[0], factor), b_.CreateMul(base, base), b_.CreateLShr(state[2], 1)};
    Value* more = b_.CreateIsNotNull(state[2]);
    return more->getType()->isVectorTy() ? b_.CreateOrReduce(more) : more;
  });
  return b_.CreateSelect(negative, zero, final_state[0]);
}

Value* ScalarEmitter::on_floats(Fn fn, Value* x, Value* y) {
  switch (fn) {
    case Fn::kNeg: return b_.CreateFNeg(x);
    case Fn::kAbs: return b_.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    case Fn::kFloor: return b_.CreateUnaryIntrinsic(Intrinsic::floor, x);
    case Fn::kCeil: return b_.CreateUnaryIntrinsic(Intrinsic::ceil, x);
    case Fn::kRound: return b_.CreateUnaryIntrinsic(Intrinsic::nearbyint, x);
    case Fn::kSqrt: return b_.CreateUnaryIntrinsic(Intrinsic::sqrt, x);
    case Fn::kExp:
    case Fn::kExpm1:
    case Fn::kLog:
    case Fn::kLog1p:
    case Fn::kTanh:
    case Fn::kSigmoid:
    case Fn::kErf:
    case Fn::kSin:
    case Fn::kCos:
    case Fn::kTan:
    case Fn::kAsin:
    case Fn::kAcos:
    case Fn::kAtan:
    case Fn::kSinh:
    case Fn::kCosh:
    case Fn::kAsinh:
    case Fn::kAcosh:
    case Fn::kAtanh:
    case Fn::kErfc:
    case Fn::kLgamma: return emit_elementary(b_, library_, fn, x);
    case Fn::kAtan2: return library_(fn, std::array{x, y});
    case Fn::kAdd: return b_.CreateFAdd(x, y);
    case Fn::kSub: return b_.CreateFSub(x, y);
    case Fn::kMul: return b_.CreateFMul(x, y);
    case Fn::kDiv: return b_.CreateFDiv(x, y);
    case Fn::kRem: return b_.CreateFRem(x, y);
    case Fn::kPow: return library_(fn, std::array{x, y});
    case Fn::kMin:
    case Fn::kMax: {
      // The inner choice is x86's own min or max, which already passes on a NaN in y.
      Value* wins = fn == Fn::kMin ? b_.CreateFCmpOLT(x, y) : b_.CreateFCmpOGT(x, y);
      return b_.CreateSelect(b_.CreateFCmpUNO(x, x), x, b_.CreateSelect(wins, x, y));
    }
    case Fn::kEqual: return b_.CreateFCmpOEQ(x, y);
    case Fn::kNotEqual: return b_.CreateFCmpUNE(x, y);
    case Fn::kLess: return b_.CreateFCmpOLT(x, y);
    case Fn::kLessEqual: return b_.CreateFCmpOLE(x, y);
    default: return nullptr;
  }
}

}  // namespace tensormill::codegen
