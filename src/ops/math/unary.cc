// Functions of one element.
#include <numbers>

#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

constexpr DTypeSet kSignedRealTypes = kFloatTypes | kSignedIntegerTypes;

OpDef::LoweringRule mapped(Fn fn) {
  return [fn](Lowering& op) { return map(fn, op.input(0)); };
}

OpDef& unary(OpRegistry& registry, const std::string& name, DTypeSet types) {
  return registry.op(name).input("x: T").output("y: T").attr("T", types).shape(same_as_input);
}

// The gradient of a function whose derivative follows from its result: that of Tanh is TanhGrad(y, dy).
// The op conjugates y, which a Partial must not.
Output from_result(Backprop& op) { return apply(op.node().type() + "Grad", {conjugate(op.output()), op.grad()}); }

void define_algebraic(OpRegistry& registry) {
  unary(registry, "Neg", kSignedRealTypes | kComplexTypes).lower(mapped(Fn::kNeg)).gradient([](Backprop& op) {
    return -op.grad();
  });

  unary(registry, "Abs", kSignedRealTypes).lower(mapped(Fn::kAbs)).gradient([](Backprop& op) {
    return op.grad() * apply("Sign", {op.input(0)});
  });

  unary(registry, "Invert", kIntegerTypes).lower(mapped(Fn::kNot)).no_gradient();

  unary(registry, "Sign", kSignedRealTypes)
      .lower(formula([](const Value& x) { return select(x > 0, 1, select(x < 0, -1, x)); }))
      .gradient([](Backprop& op) { return zeros_like(op.input(0)); });

  unary(registry, "Square", kNumberTypes)
      .lower(formula([](const Value& x) { return x * x; }))
      .gradient(partials({[](Backprop& op) { return op.grad() * (2 * op.input(0)); }}));

  unary(registry, "Sqrt", kInexactTypes).lower(mapped(Fn::kSqrt)).gradient(partials({from_result}));

  unary(registry, "Rsqrt", kInexactTypes)
      .lower(formula([](const Value& x) { return 1 / sqrt(x); }))
      .gradient(partials({from_result}));

  unary(registry, "Reciprocal", kInexactTypes)
      .lower(formula([](const Value& x) { return 1 / x; }))
      .gradient(partials({from_result}));
}

Output one_minus_square(Output x) { return (1 - x) * (1 + x); }

Output arcsine_gradient(Backprop& op) { return op.grad() * apply("Rsqrt", {one_minus_square(op.input(0))}); }

Output erf_gradient(Backprop& op) {
  return op.grad() * (2 * std::numbers::inv_sqrtpi) * apply("Exp", {-apply("Square", {op.input(0)})});
}

void define_transcendental(OpRegistry& registry) {
  const auto function = [&](const std::string& name, Fn fn, Partial gradient, DTypeSet types = kInexactTypes) {
    unary(registry, name, types).lower(mapped(fn)).gradient(partials({gradient}));
  };
  function("Exp", Fn::kExp, [](Backprop& op) { return op.grad() * op.output(); });
  function("Expm1", Fn::kExpm1, [](Backprop& op) { return op.grad() * apply("Exp", {op.input(0)}); });
  function("Log", Fn::kLog, [](Backprop& op) { return op.grad() / op.input(0); });
  function("Log1p", Fn::kLog1p, [](Backprop& op) { return op.grad() / (1 + op.input(0)); });
  function("Tanh", Fn::kTanh, from_result);
  function("Sigmoid", Fn::kSigmoid, from_result);
  function("Sin", Fn::kSin, [](Backprop& op) { return op.grad() * apply("Cos", {op.input(0)}); });
  function("Cos", Fn::kCos, [](Backprop& op) { return -op.grad() * apply("Sin", {op.input(0)}); });
  function("Tan", Fn::kTan, [](Backprop& op) { return op.grad() * (1 + apply("Square", {op.output()})); });
  function("Asin", Fn::kAsin, arcsine_gradient);
  function("Acos", Fn::kAcos, [](Backprop& op) { return -arcsine_gradient(op); });
  function("Atan", Fn::kAtan, [](Backprop& op) { return op.grad() / (1 + apply("Square", {op.input(0)})); });
  function("Sinh", Fn::kSinh, [](Backprop& op) { return op.grad() * apply("Cosh", {op.input(0)}); });
  function("Cosh", Fn::kCosh, [](Backprop& op) { return op.grad() * apply("Sinh", {op.input(0)}); });
  function("Asinh", Fn::kAsinh, [](Backprop& op) { return op.grad() / apply("Cosh", {op.output()}); });
  function("Acosh", Fn::kAcosh, [](Backprop& op) { return op.grad() / apply("Sinh", {op.output()}); });
  function("Atanh", Fn::kAtanh, [](Backprop& op) { return op.grad() / one_minus_square(op.input(0)); });
  function("Erf", Fn::kErf, erf_gradient, kFloatTypes);
  function("Erfc", Fn::kErfc, [](Backprop& op) { return -erf_gradient(op); }, kFloatTypes);
  function(
      "Lgamma", Fn::kLgamma, [](Backprop& op) { return op.grad() * apply("Digamma", {op.input(0)}); }, kFloatTypes);
}

// Each is dy times a function of y (or of its conjugate), so its derivative by dy is the op again.
void define_derivatives(OpRegistry& registry) {
  const auto derivative = [&](const std::string& name, Value (*of)(const Value& y, const Value& dy), Partial by_y) {
    const Partial by_dy = [](Backprop& op) { return apply(op.node().type(), {op.input(0), op.grad()}); };
    registry.op(name)
        .input("y: T")
        .input("dy: T")
        .output("z: T")
        .attr("T", kInexactTypes)
        .shape(merge_inputs)
        .lower([of](Lowering& op) {
          const Value& y = op.input(0);
          return cast(of(conjugate(widen(y)), widen(op.input(1))), y.dtype());
        })
        .gradient([rule = partials({by_y, by_dy})](Backprop& op) {
          if (kComplexTypes.contains(op.grad().dtype()))
            throw unimplemented("{} has no complex gradient", op.node().type());
          return rule(op);
        });
  };
  derivative(
      "SqrtGrad", [](const Value& y, const Value& dy) { return 0.5 * dy / y; },
      [](Backprop& op) { return -op.grad() * op.output() / op.input(0); });
  derivative(
      "RsqrtGrad", [](const Value& y, const Value& dy) { return -0.5 * (dy * y) * (y * y); },
      [](Backprop& op) { return -1.5 * op.grad() * op.input(1) * apply("Square", {op.input(0)}); });
  derivative(
      "ReciprocalGrad", [](const Value& y, const Value& dy) { return -dy * y * y; },
      [](Backprop& op) { return -2 * op.grad() * op.input(1) * op.input(0); });
  derivative(
      "TanhGrad", [](const Value& y, const Value& dy) { return dy * (1 - y * y); },
      [](Backprop& op) { return -2 * op.grad() * op.input(1) * op.input(0); });
  derivative(
      "SigmoidGrad", [](const Value& y, const Value& dy) { return dy * y * (1 - y); },
      [](Backprop& op) { return op.grad() * op.input(1) * (1 - 2 * op.input(0)); });
}

void define_rounding(OpRegistry& registry) {
  unary(registry, "Floor", kFloatTypes).lower(mapped(Fn::kFloor)).no_gradient();
  unary(registry, "Ceil", kFloatTypes).lower(mapped(Fn::kCeil)).no_gradient();
  unary(registry, "Rint", kFloatTypes).lower(mapped(Fn::kRound)).no_gradient();
  unary(registry, "Round", kSignedRealTypes)
      .lower(formula([](const Value& x) { return kFloatTypes.contains(x.dtype()) ? map(Fn::kRound, x) : x; }))
      .no_gradient();
}

// The bits of a float's fraction.
int fraction_bits(DType dtype) {
  return dtype == DType::kFloat64 ? 52 : dtype == DType::kFloat32 ? 23 : dtype == DType::kFloat16 ? 10 : 7;
}

// Clears the bits of x that the narrower float `dtype` has no room for.
Value truncate_for(const Value& x, DType dtype) {
  const Value bits = bitcast(x, x.dtype() == DType::kFloat64 ? DType::kInt64 : DType::kInt32);
  const int64_t mask = -(int64_t{1} << (fraction_bits(x.dtype()) - fraction_bits(dtype)));
  return select(is_nan(x), x, bitcast(bits & mask, x.dtype()));
}

void define_cast(OpRegistry& registry) {
  registry.op("Cast")
      .input("x: SrcT")
      .output("y: DstT")
      .attr("SrcT", kPlainTypes)
      .attr("DstT", kPlainTypes)
      .attr("Truncate: bool", false)
      .shape(same_as_input)
      .lower([](Lowering& op) {
        const Value& x = op.input(0);
        const auto to = op.attr<DType>("DstT");
        const bool narrows =
            kFloatTypes.contains(x.dtype()) && kFloatTypes.contains(to) && size_of(to) < size_of(x.dtype());
        return cast(narrows && op.attr<bool>("Truncate") ? truncate_for(x, to) : x, to);
      })
      .gradient([](Backprop& op) {
        const auto from = op.attr<DType>("SrcT");
        const bool is_smooth = kInexactTypes.contains(from) && kInexactTypes.contains(op.attr<DType>("DstT"));
        return is_smooth ? cast(op.grad(), from) : Output();
      });
}

void define_ops(OpRegistry& registry) {
  define_algebraic(registry);
  define_transcendental(registry);
  define_derivatives(registry);
  define_rounding(registry);
  define_cast(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
