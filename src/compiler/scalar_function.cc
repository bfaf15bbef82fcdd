// Every number is computed in the widest type of its kind (int64, uint64, double or complex double) and then narrowed.
// Wrapping commutes with that, and so does rounding to float32 for the four operations and the square root.
#include "compiler/scalar_function.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype_dispatch.h"
#include "base/parallel_ranges.h"

namespace tensormill::ir {
namespace {

using WideComplex = std::complex<double>;

Error undefined(Fn fn, DType dtype) { return unimplemented("{} is not defined for {}", name_of(fn), to_string(dtype)); }

template <std::integral T>
T truncate(double x) {
  if (std::is_same_v<T, int32_t> && !(x >= -0x1p31 && x < 0x1p31)) return std::numeric_limits<T>::lowest();
  if (std::is_same_v<T, uint64_t> && x >= 0x1p63 && x < 0x1p64) return static_cast<T>(x);
  return static_cast<T>(x >= -0x1p63 && x < 0x1p63 ? static_cast<int64_t>(x) : std::numeric_limits<int64_t>::lowest());
}

// Fn::kCast
template <typename To, typename From>
To convert(From x) {
  if constexpr (HalfPrecision<From>) {
    return convert<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != From{};
  } else if constexpr (Complex<From> && !Complex<To>) {
    return convert<To>(x.real());
  } else if constexpr (Complex<To> && !Complex<From>) {
    return To(convert<typename To::value_type>(x));
  } else if constexpr (HalfPrecision<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

// Dtypes are looked at once for a block of this many elements.
constexpr int64_t kBlock = 64;

template <typename Wide>
[[gnu::noinline]] void read(const Tensor& tensor, int64_t first, std::span<Wide> block) {
  dispatch(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    if constexpr (Plain<T>) {
#pragma GCC unroll 1
      for (const T* from = tensor.data<T>() + first; Wide & element : block) element = convert<Wide>(*from++);
    } else {
      throw undefined(Fn::kCast, tensor.dtype());
    }
  });
}

template <typename Wide>
[[gnu::noinline]] void write(const Tensor& tensor, int64_t first, std::span<Wide> block) {
  dispatch(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    if constexpr (Plain<T>) {
#pragma GCC unroll 1
      for (T* to = tensor.data<T>() + first; const Wide& element : block) *to++ = convert<T>(element);
    } else {
      throw undefined(Fn::kCast, tensor.dtype());
    }
  });
}

// Calls `visit` with a zero of the type in which `dtype` is computed.
template <typename Visitor>
void visit_wide(DType dtype, Visitor visit) {
  if (kFloatTypes.contains(dtype)) return visit(double{});
  if (kComplexTypes.contains(dtype)) return visit(WideComplex{});
  if (kSignedIntegerTypes.contains(dtype)) return visit(int64_t{});
  return visit(uint64_t{});
}

uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// In each `compute`, a function of one operand ignores `y`.
template <std::integral Wide>
Wide compute(Fn fn, DType dtype, Wide x, Wide y) {
  const uint64_t a = x;  // Unsigned arithmetic wraps.
  const uint64_t b = y;
  const bool by_minus_one = std::is_signed_v<Wide> && y == Wide(-1);
  const auto count = [&] { return std::clamp<Wide>(y, 0, 8 * size_of(dtype) - 1); };
  switch (fn) {
    case Fn::kNeg: return -a;
    case Fn::kAbs: return x < 0 ? -a : a;
    case Fn::kNot: return dtype == DType::kBool ? a ^ 1 : ~a;
    case Fn::kAdd: return a + b;
    case Fn::kSub: return a - b;
    case Fn::kMul: return a * b;
    case Fn::kDiv: return y == 0 ? 0 : by_minus_one ? -a : x / y;
    case Fn::kRem: return y == 0 || by_minus_one ? 0 : x % y;
    case Fn::kPow: return y < 0 ? 0 : power(a, b);
    case Fn::kMin: return std::min(x, y);
    case Fn::kMax: return std::max(x, y);
    case Fn::kAnd: return x & y;
    case Fn::kOr: return x | y;
    case Fn::kXor: return x ^ y;
    case Fn::kShiftLeft: return a << count();
    case Fn::kShiftRight: return x >> count();
    default: throw undefined(fn, dtype);
  }
}

// What real and complex numbers have in common.
template <typename Wide>
Wide compute_analytic(Fn fn, DType dtype, Wide x, Wide y) {
  switch (fn) {
    case Fn::kNeg: return -x;
    case Fn::kSqrt: return std::sqrt(x);
    case Fn::kExp: return std::exp(x);
    case Fn::kLog: return std::log(x);
    case Fn::kTanh: return std::tanh(x);
    case Fn::kSigmoid: return std::real(x) < 0 ? std::exp(x) / (1.0 + std::exp(x)) : 1.0 / (1.0 + std::exp(-x));
    case Fn::kSin: return std::sin(x);
    case Fn::kCos: return std::cos(x);
    case Fn::kTan: return std::tan(x);
    case Fn::kAsin: return std::asin(x);
    case Fn::kAcos: return std::acos(x);
    case Fn::kAtan: return std::atan(x);
    case Fn::kSinh: return std::sinh(x);
    case Fn::kCosh: return std::cosh(x);
    case Fn::kAsinh: return std::asinh(x);
    case Fn::kAcosh: return std::acosh(x);
    case Fn::kAtanh: return std::atanh(x);
    case Fn::kAdd: return x + y;
    case Fn::kSub: return x - y;
    case Fn::kMul: return x * y;
    case Fn::kDiv: return x / y;
    case Fn::kPow: return y == 0.0 ? 1.0 : std::pow(x, y);
    default: throw undefined(fn, dtype);
  }
}

double compute(Fn fn, DType dtype, double x, double y) {
  switch (fn) {
    case Fn::kAbs: return std::abs(x);
    case Fn::kFloor: return std::floor(x);
    case Fn::kCeil: return std::ceil(x);
    case Fn::kRound: return std::nearbyint(x);
    case Fn::kExpm1: return std::expm1(x);
    case Fn::kLog1p: return std::log1p(x);
    case Fn::kErf: return std::erf(x);
    case Fn::kErfc: return std::erfc(x);
    case Fn::kLgamma: {
      int sign = 0;  // std::lgamma would write it to a global.
      return lgamma_r(x, &sign);
    }
    case Fn::kAtan2: return std::atan2(x, y);
    case Fn::kRem: return std::fmod(x, y);
    case Fn::kMin: return x < y || std::isnan(x) ? x : y;
    case Fn::kMax: return x > y || std::isnan(x) ? x : y;
    default: return compute_analytic(fn, dtype, x, y);
  }
}

WideComplex compute(Fn fn, DType dtype, WideComplex x, WideComplex y) {
  // Near zero, adding or subtracting one would cancel the digits that these two functions exist to keep.
  switch (fn) {
    case Fn::kExpm1: return std::norm(x) < 1 ? 2.0 * std::exp(x / 2.0) * std::sinh(x / 2.0) : std::exp(x) - 1.0;
    case Fn::kLog1p: return std::norm(x) < 0.25 ? 2.0 * std::atanh(x / (2.0 + x)) : std::log(1.0 + x);
    default: return compute_analytic(fn, dtype, x, y);
  }
}

bool is_comparison(Fn fn) { return fn == Fn::kEqual || fn == Fn::kNotEqual || fn == Fn::kLess || fn == Fn::kLessEqual; }

template <typename T>
bool compare(Fn fn, DType dtype, const T& x, const T& y) {
  if (fn == Fn::kEqual) return x == y;
  if (fn == Fn::kNotEqual) return x != y;
  if constexpr (std::totally_ordered<T>) return fn == Fn::kLess ? x < y : x <= y;
  throw undefined(fn, dtype);
}

void apply_to_numbers(Fn fn, const Tensor& x, const Tensor& y, const Tensor& result) {
  const DType dtype = x.dtype();
  visit_wide(dtype, [&]<typename Wide>(Wide) {
    std::array<std::array<Wide, kBlock>, 2> blocks;
    for (int64_t first = 0; first < result.size(); first += kBlock) {
      const int64_t count = std::min(kBlock, result.size() - first);
      const std::span<Wide> a(blocks[0].data(), count);
      const std::span<Wide> b(blocks[1].data(), count);
      read(x, first, a);
      if (fn != Fn::kCast) read(y, first, b);
      if (is_comparison(fn)) {
        for (int64_t i = 0; i < count; ++i) result.data<bool>()[first + i] = compare(fn, dtype, a[i], b[i]);
        continue;
      }
      for (int64_t i = 0; i < count && fn != Fn::kCast; ++i) a[i] = compute(fn, dtype, a[i], b[i]);
      write(result, first, a);
    }
  });
}

// result[at] = fn(x[i], y[j]) for strings and handles, which `apply` and `accumulate` both repeat.
void apply_to_object(Fn fn, const Tensor& result, int64_t at, const Tensor& x, int64_t i, const Tensor& y, int64_t j) {
  const DType dtype = x.dtype();
  if (is_comparison(fn)) {
    result.data<bool>()[at] = dtype == DType::kString
                                  ? compare(fn, dtype, x.data<std::string>()[i], y.data<std::string>()[j])
                                  : compare(fn, dtype, x.data<Handle>()[i], y.data<Handle>()[j]);
  } else if (fn == Fn::kAdd && dtype == DType::kString) {
    result.data<std::string>()[at] = x.data<std::string>()[i] + y.data<std::string>()[j];
  } else {
    throw undefined(fn, dtype);
  }
}

// A run of values for one position is combined while it is wide, unless the total would then round differently.
void accumulate_numbers(Fn fn, const Tensor& target, std::span<const int64_t> positions, const Tensor& values) {
  const DType dtype = target.dtype();
  const bool joins_runs = kIntegerTypes.contains(dtype) || dtype == DType::kFloat64 || fn == Fn::kMin || fn == Fn::kMax;
  visit_wide(dtype, [&]<typename Wide>(Wide) {
    std::array<Wide, kBlock> block;
    for (int64_t first = 0; first < std::ssize(positions); first += kBlock) {
      const auto own = positions.subspan(first, std::min(kBlock, std::ssize(positions) - first));
      read(values, first, std::span(block.data(), own.size()));
      for (size_t i = 0; i < own.size();) {
        const int64_t position = own[i];
        Wide total;
        read(target, position, std::span(&total, 1));
        do {
          total = compute(fn, dtype, total, block[i++]);
        } while (joins_runs && i < own.size() && own[i] == position);
        write(target, position, std::span(&total, 1));
      }
    }
  });
}

}  // namespace

std::string_view name_of(Fn fn) {
  switch (fn) {
    case Fn::kCopy: return "copy";
    case Fn::kCast: return "cast";
    case Fn::kBitcast: return "bitcast";
    case Fn::kNeg: return "neg";
    case Fn::kAbs: return "abs";
    case Fn::kNot: return "not";
    case Fn::kFloor: return "floor";
    case Fn::kCeil: return "ceil";
    case Fn::kRound: return "round";
    case Fn::kSqrt: return "sqrt";
    case Fn::kExp: return "exp";
    case Fn::kExpm1: return "expm1";
    case Fn::kLog: return "log";
    case Fn::kLog1p: return "log1p";
    case Fn::kTanh: return "tanh";
    case Fn::kSigmoid: return "sigmoid";
    case Fn::kErf: return "erf";
    case Fn::kSin: return "sin";
    case Fn::kCos: return "cos";
    case Fn::kTan: return "tan";
    case Fn::kAsin: return "asin";
    case Fn::kAcos: return "acos";
    case Fn::kAtan: return "atan";
    case Fn::kSinh: return "sinh";
    case Fn::kCosh: return "cosh";
    case Fn::kAsinh: return "asinh";
    case Fn::kAcosh: return "acosh";
    case Fn::kAtanh: return "atanh";
    case Fn::kErfc: return "erfc";
    case Fn::kLgamma: return "lgamma";
    case Fn::kAtan2: return "atan2";
    case Fn::kAdd: return "add";
    case Fn::kSub: return "sub";
    case Fn::kMul: return "mul";
    case Fn::kDiv: return "div";
    case Fn::kRem: return "rem";
    case Fn::kPow: return "pow";
    case Fn::kMin: return "min";
    case Fn::kMax: return "max";
    case Fn::kAnd: return "and";
    case Fn::kOr: return "or";
    case Fn::kXor: return "xor";
    case Fn::kShiftLeft: return "shift_left";
    case Fn::kShiftRight: return "shift_right";
    case Fn::kEqual: return "equal";
    case Fn::kNotEqual: return "not_equal";
    case Fn::kLess: return "less";
    case Fn::kLessEqual: return "less_equal";
    case Fn::kSelect: return "select";
  }
  return "unknown";
}

Tensor apply(Fn fn, DType dtype, std::span<const Tensor> operands) {
  const Tensor& x = operands.front();
  const auto size = fn == Fn::kBitcast ? static_cast<int64_t>(x.bytes() / size_of(dtype)) : x.size();
  Tensor result(dtype, {size});
  if (size == 0) return result;

  if (fn == Fn::kBitcast && dtype == DType::kBool) fn = Fn::kCast;  // A bool holds nothing but 0 or 1.
  if (fn == Fn::kCopy || (fn == Fn::kCast && dtype == x.dtype())) {
    copy_elements(x, 0, result, 0, size);
  } else if (fn == Fn::kBitcast) {
    if (!kPlainTypes.contains(dtype) || !kPlainTypes.contains(x.dtype()) || x.bytes() != result.bytes()) {
      throw invalid_argument("Cannot bitcast {} to {}", to_string(x.dtype()), to_string(dtype));
    }
    std::memcpy(result.data(), x.data(), result.bytes());
  } else if (fn == Fn::kCast && x.dtype() == DType::kFloat32 && dtype == DType::kFloat64) {
    std::ranges::copy(x.elements<float>(), result.data<double>());  // Kernels that work in float64 cast this way.
  } else if (fn == Fn::kCast && x.dtype() == DType::kFloat64 && dtype == DType::kFloat32) {
    std::ranges::transform(x.elements<double>(), result.data<float>(), convert<float, double>);
  } else if (fn == Fn::kSelect) {
    dispatch(dtype, [&]<typename T>(std::type_identity<T>) {
      for (int64_t i = 0; i < size; ++i) result.data<T>()[i] = operands[x.data<bool>()[i] ? 1 : 2].data<T>()[i];
    });
  } else if (x.dtype() == DType::kString && (fn == Fn::kEqual || fn == Fn::kNotEqual)) {
    parallel_ranges(size, kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
      std::transform(x.data<std::string>() + begin, x.data<std::string>() + end,
                     operands[1].data<std::string>() + begin, result.data<bool>() + begin,
                     [fn](const std::string& a, const std::string& b) { return (a == b) == (fn == Fn::kEqual); });
    });
  } else if (kPlainTypes.contains(x.dtype())) {
    apply_to_numbers(fn, x, operands.back(), result);
  } else {
    for (int64_t i = 0; i < size; ++i) apply_to_object(fn, result, i, x, i, operands.back(), i);
  }
  return result;
}

void accumulate(Fn fn, const Tensor& target, std::span<const int64_t> positions, const Tensor& values) {
  if (fn != Fn::kCopy && kPlainTypes.contains(target.dtype())) return accumulate_numbers(fn, target, positions, values);
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    if (fn == Fn::kCopy) {
      copy_elements(values, i, target, positions[i], 1);
    } else {
      apply_to_object(fn, target, positions[i], target, positions[i], values, i);
    }
  }
}

Tensor identity_of(Fn fn, DType dtype) {
  if (fn == Fn::kAdd || fn == Fn::kOr) return Tensor::filled(dtype, {}, 0);
  if (fn == Fn::kMul) return Tensor::filled(dtype, {}, 1);
  if (fn == Fn::kAnd) return Tensor::filled(dtype, {}, -1);
  return dispatch(dtype, [&]<typename T>(std::type_identity<T>) {
    Tensor identity = Tensor::filled(dtype, {}, 0);
    if constexpr (std::is_integral_v<T>) {
      *identity.data<T>() = fn == Fn::kMin ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
    } else {
      identity = Tensor::filled(dtype, {}, fn == Fn::kMin ? HUGE_VAL : -HUGE_VAL);
    }
    return identity;
  });
}

}  // namespace tensormill::ir
