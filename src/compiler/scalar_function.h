// The functions of single elements that a map applies. The evaluator and the code generator each implement this table.
//
// No function traps or is undefined for any input. Operands have one dtype, which is the result's unless noted.
// Float16 and bfloat16 reach only kCopy, kSelect, kBitcast, and kCast to and from float32: the builder widens the rest.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/tensor.h"

namespace tensormill::ir {

enum class Fn : uint8_t {
  kCopy,
  // To another dtype. Integers wrap. A float is truncated to int64 (NaN gives the lowest; a uint64 result reaches
  // 2**64) and then wraps, except that one out of int32's range gives the lowest int32. Anything but zero is true.
  kCast,
  kBitcast,  // To another dtype of the same size.

  kNeg,  // Integer arithmetic wraps, here and below.
  kAbs,
  kNot,  // Logical on bool, bitwise on integers; so are kAnd, kOr and kXor.

  // Floats only.
  kFloor,
  kCeil,
  kRound,  // Ties go to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kTanh,
  kSigmoid,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErfc,
  kLgamma,
  kAtan2,  // (y, x)

  kAdd,  // Joins strings too.
  kSub,
  kMul,
  kDiv,  // Integers truncate. x / 0 is 0, and lowest / -1 wraps.
  kRem,  // Has the dividend's sign, like C's % and fmod. For integers x % 0 is 0.
  kPow,  // For integers a negative exponent gives 0.
  kMin,  // NaN if either is; so is kMax.
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,   // The count is clamped to [0, bits - 1].
  kShiftRight,  // Likewise; arithmetic if signed.

  // The result is bool.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,

  kSelect,  // (bool, x, y)
};

std::string_view name_of(Fn fn);

// The plain reference: applies `fn` to operands of one size, element by element, giving a vector of `dtype`.
// Beyond what compiled kernels take, it does copy, select and equality on every dtype, kAdd on strings, and casts,
// kNeg, the four operations, kPow and the analytic functions on complex numbers.
Tensor apply(Fn fn, DType dtype, std::span<const Tensor> operands);

// Likewise target[positions[i]] = fn(target[positions[i]], values[i]) for each i in turn, where fn is kAdd, kMul, kMin,
// kMax, kAnd or kOr. kCopy overwrites.
void accumulate(Fn fn, const Tensor& target, std::span<const int64_t> positions, const Tensor& values);

// The scalar that `accumulate` may start from without changing any result.
Tensor identity_of(Fn fn, DType dtype);

}  // namespace tensormill::ir
