// Each polynomial is a minimax fit for the relative error of the function's result, on the interval given beside it.
#include "compiler/codegen/elementary_functions.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace tensormill::codegen {
namespace {

using ir::Fn;
using llvm::Value;

// A floating-point value under construction, so that formulas read as formulas.
struct Real {
  Builder& b;
  Value* value;

  Real with(Value* other) const { return {b, other}; }
  Real constant(double number) const { return with(llvm::ConstantFP::get(value->getType(), number)); }

  // For float32.
  Value* bits() const { return b.CreateBitCast(value, value->getType()->getWithNewType(b.getInt32Ty())); }
  Real from_bits(Value* bits) const { return with(b.CreateBitCast(bits, value->getType())); }
};

Real operator-(Real x) { return x.with(x.b.CreateFNeg(x.value)); }
Real operator+(Real x, Real y) { return x.with(x.b.CreateFAdd(x.value, y.value)); }
Real operator-(Real x, Real y) { return x.with(x.b.CreateFSub(x.value, y.value)); }
Real operator*(Real x, Real y) { return x.with(x.b.CreateFMul(x.value, y.value)); }
Real operator/(Real x, Real y) { return x.with(x.b.CreateFDiv(x.value, y.value)); }
Real operator+(Real x, double y) { return x + x.constant(y); }
Real operator-(Real x, double y) { return x - x.constant(y); }
Real operator*(Real x, double y) { return x * x.constant(y); }
Value* operator<(Real x, double y) { return x.b.CreateFCmpOLT(x.value, x.constant(y).value); }
Value* operator>(Real x, double y) { return x.b.CreateFCmpOGT(x.value, x.constant(y).value); }
Value* equals(Real x, double y) { return x.b.CreateFCmpOEQ(x.value, x.constant(y).value); }

Real where(Value* condition, Real x, Real y) { return x.with(x.b.CreateSelect(condition, x.value, y.value)); }
Real abs(Real x) { return x.with(x.b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x.value)); }
Real with_sign(Real x, Real sign) { return x.with(x.b.CreateCopySign(x.value, sign.value)); }

// Both keep a NaN.
Real at_most(Real x, double limit) { return where(x > limit, x.constant(limit), x); }
Real at_least(Real x, double limit) { return where(x < limit, x.constant(limit), x); }

// x * y + z, in one rounding where the target can.
Real mul_add(Real x, Real y, Real z) {
  return x.with(x.b.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x.value->getType()}, {x.value, y.value, z.value}));
}

// The highest power comes first. Horner's rule in x squared, over pairs of terms, halves the chain of dependent steps.
template <size_t kCount>
Real polynomial(Real x, const float (&coefficients)[kCount]) {
  const auto pair = [&](size_t i) { return mul_add(x.constant(coefficients[i]), x, x.constant(coefficients[i + 1])); };
  const Real square = x * x;
  Value* sum = (kCount % 2 == 0 ? pair(0) : x.constant(coefficients[0])).value;
  for (size_t i = 2 - kCount % 2; i < kCount; i += 2) sum = mul_add(x.with(sum), square, pair(i)).value;
  return x.with(sum);
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;

// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

// exp(x) = 2**n * (1 + fraction)
struct Exponential {
  Value* exponent;  // Its lowest nine bits are n + bias.
  Real fraction;

  // 2**(field - kExponentBias), going by the lowest nine bits.
  Real scale(Value* field) const { return fraction.from_bits(fraction.b.CreateShl(field, kMantissaBits)); }
  Real scale() const { return scale(exponent); }
};

Exponential split_exponential(Real x, int bias = kExponentBias) {
  const Real shifter = x.constant(0x1.8p23 + bias);  // Adding it rounds to an integer, left in the lowest bits.
  const Real shifted = mul_add(x, x.constant(std::numbers::log2e), shifter);
  const Real n = shifted - shifter;
  const Real r = mul_add(n, x.constant(-kLn2Low), mul_add(n, x.constant(-kLn2High), x));
  // |r| <= ln(2) / 2
  const Real p = polynomial(r, {0.00138706458F, 0.00836625881F, 0.0416674353F, 0.166665465F, 0.49999997F});
  return {shifted.bits(), mul_add(r * r, p, r)};
}

// exp(x) * 2**shift, which must be a normal number.
Real exp_in_range(Real x, int shift = 0) {
  const Exponential e = split_exponential(x, kExponentBias + shift);
  const Real scale = e.scale();
  return mul_add(e.fraction, scale, scale);
}

constexpr double kExpUnderflows = -104;
constexpr double kExpOverflows = 89;

Real exp(Real x) {
  // Scaling in two steps lets the result overflow and underflow by itself.
  const Exponential e = split_exponential(at_most(at_least(x, kExpUnderflows), kExpOverflows), 2 * kExponentBias);
  Value* half = x.b.CreateLShr(e.exponent, 1);
  const Real scale = e.scale(half);
  return mul_add(e.fraction, scale, scale) * e.scale(x.b.CreateSub(e.exponent, half));
}

Real exp_of_negative(Real x) { return exp_in_range(at_least(x, kExpUnderflows), 32) * 0x1p-32; }

Real expm1(Real x) {
  // It works on halves, because 2**128 is out of range.
  const Exponential e = split_exponential(at_most(at_least(x, -20), kExpOverflows), kExponentBias - 1);
  const Real scale = e.scale();
  return where(abs(x) < 0x1p-25, x, mul_add(e.fraction, scale, scale - 0.5) * 2);
}

Real tanh(Real x) {
  const Exponential e = split_exponential(at_most(abs(x), 10) * 2);
  const Real scale = e.scale();
  const Real m = mul_add(e.fraction, scale, scale - 1);  // expm1(2|x|)
  return with_sign(m / (m + 2), x);
}

// The same in float64, on Taylor's series.
Real wide_tanh(Real x) {
  constexpr double kHigh = 0x1.62e42feep-1;  // Of ln 2.
  constexpr double kLow = 0x1.a39ef35793c76p-33;
  constexpr int kLastPower = 13;
  const Real twice = at_most(abs(x), 20) * 2;
  const Real shifter = x.constant(0x1.8p52 + 1023);
  const Real shifted = mul_add(twice, x.constant(std::numbers::log2e), shifter);
  const Real n = shifted - shifter;
  const Real r = mul_add(n, x.constant(-kLow), mul_add(n, x.constant(-kHigh), twice));
  const auto coefficient = [&](int power) { return x.constant(1 / std::tgamma(power + 1)); };
  Value* sum = coefficient(kLastPower).value;
  for (int power = kLastPower - 1; power >= 2; --power) sum = mul_add(x.with(sum), r, coefficient(power)).value;
  Value* bits = x.b.CreateBitCast(shifted.value, x.value->getType()->getWithNewType(x.b.getInt64Ty()));
  const Real scale = x.from_bits(x.b.CreateShl(bits, 52));
  const Real m = mul_add(mul_add(r * r, x.with(sum), r), scale, scale - 1);
  return with_sign(m / (m + 2), x);
}

Real log(Real x) {
  // x = 2**exponent * (1 + f), where sqrt(1/2) <= 1 + f < sqrt(2).
  Builder& b = x.b;
  Value* denormal = x < 0x1p-126;
  Value* bits = where(denormal, x * 0x1p23, x).bits();
  Value* n = b.CreateAShr(b.CreateSub(bits, x.constant(std::numbers::sqrt2 / 2).bits()), kMantissaBits);
  const Real f = x.from_bits(b.CreateSub(bits, b.CreateShl(n, kMantissaBits))) - 1;
  const Real exponent = x.with(b.CreateSIToFP(n, x.value->getType())) - where(denormal, x.constant(23), x.constant(0));

  const Real p = polynomial(f, {0.0873943046F, -0.143093601F, 0.149169251F, -0.165701091F, 0.199621513F, -0.250017822F,
                                0.333339483F, -0.499999911F});
  const Real small_terms = mul_add(f * f, p, exponent * kLn2Low) + f;
  const Real result = mul_add(exponent, x.constant(kLn2High), small_terms);

  const Real nan = x.constant(std::numeric_limits<double>::quiet_NaN());
  return where(x > 0, where(x < kInfinity, result, x), where(equals(x, 0), x.constant(-kInfinity), nan));
}

Real erf(Real x) {
  const Real a = at_most(abs(x), 4);
  // a <= 1
  const Real p = polynomial(a * a, {7.80690316e-05F, -0.00079978531F, 0.0051871622F, -0.0268533472F, 0.112835787F,
                                    -0.37612626F, 0.128379166F});
  // 1 <= a <= 4
  const Real log_erfc = polynomial(a - 1, {8.23560476e-05F, -0.00145652308F, 0.00942698307F, -0.0412519686F,
                                           -0.843173623F, -2.63896275F, -1.84960556F});
  return with_sign(where(a < 1, mul_add(a, p, a), x.constant(1) - exp_in_range(log_erfc)), x);
}

Real evaluate(const MathLibrary& library, Fn fn, Real x) {
  const bool is_float32 = x.value->getType()->getScalarType()->isFloatTy();
  if (fn == Fn::kSigmoid) {
    const Real e = is_float32 ? exp_of_negative(-abs(x)) : evaluate(library, Fn::kExp, -abs(x));
    return where(x < 0, e, x.constant(1)) / (e + 1);
  }
  if (fn == Fn::kLog1p) {
    // The second term restores what rounding 1 + x lost.
    const Real u = x + 1;
    const Real result = evaluate(library, Fn::kLog, u);
    return where(equals(u, 1), x, where(abs(result) < kInfinity, result + (x - (u - 1)) / u, result));
  }
  if (is_float32) {
    switch (fn) {
      case Fn::kExp: return exp(x);
      case Fn::kExpm1: return expm1(x);
      case Fn::kLog: return log(x);
      case Fn::kTanh: return tanh(x);
      case Fn::kErf: return erf(x);
      default: break;
    }
  }
  if (fn == Fn::kTanh) return wide_tanh(x);
  const Real result = x.with(library(fn, std::array{x.value}));
  // The rest mends the ends of SLEEF's ranges.
  const auto log_of_twice = [&](Real a) { return evaluate(library, Fn::kLog, a) + std::numbers::ln2; };
  const auto half_of_exp = [&](Real a) {
    const Real root = evaluate(library, Fn::kExp, a * 0.5);
    return root * 0.5 * root;
  };
  switch (fn) {
    case Fn::kTan:
    case Fn::kAtanh: return where(abs(x) < 0x1p-30, x, result);
    case Fn::kSinh: return where(abs(x) < 0x1p-30, x, where(abs(x) < 80, result, with_sign(half_of_exp(abs(x)), x)));
    case Fn::kCosh: return where(abs(x) < 80, result, half_of_exp(abs(x)));
    case Fn::kAsinh:
      return where(abs(x) < 0x1p-30, x, where(abs(x) < 0x1p30, result, with_sign(log_of_twice(abs(x)), x)));
    case Fn::kAcosh: return where(x < 0x1p30, result, log_of_twice(x));
    default: return result;
  }
}

}  // namespace

Value* emit_elementary(Builder& builder, const MathLibrary& library, Fn fn, Value* x) {
  return evaluate(library, fn, {builder, x}).value;
}

}  // namespace tensormill::codegen
