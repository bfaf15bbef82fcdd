// Arithmetic on two arrays, with NumPy's broadcasting.
#include "compiler/builder.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

OpDef::LoweringRule mapped(Fn fn) {
  return [fn](Lowering& op) { return map(fn, op.input(0), op.input(1)); };
}

OpDef& binary(OpRegistry& registry, const std::string& name, DTypeSet types) {
  return registry.op(name).input("x: T").input("y: T").output("z: T").attr("T", types).shape(broadcast_inputs);
}

void define_sums_and_products(OpRegistry& registry) {
  for (const auto& [name, types] :
       {std::pair{"Add", kNumberTypes | DTypeSet{DType::kString}}, {"AddV2", kNumberTypes}}) {
    binary(registry, name, types).lower(mapped(Fn::kAdd)).gradient(broadcast_partials({unchanged, unchanged}));
  }

  binary(registry, "Sub", kNumberTypes)
      .lower(mapped(Fn::kSub))
      .gradient(broadcast_partials({unchanged, [](Backprop& op) { return -op.grad(); }}));

  binary(registry, "Mul", kNumberTypes)
      .lower(mapped(Fn::kMul))
      .gradient(broadcast_partials({
          [](Backprop& op) { return op.grad() * op.input(1); },
          [](Backprop& op) { return op.grad() * op.input(0); },
      }));

  binary(registry, "MulNoNan", kInexactTypes)
      .lower(formula([](const Value& x, const Value& y) { return select(equal(y, 0), 0, x * y); }))
      .gradient(broadcast_partials({
          [](Backprop& op) { return apply("MulNoNan", {op.grad(), op.input(1)}); },
          [](Backprop& op) { return apply("MulNoNan", {op.input(0), op.grad()}); },
      }));

  binary(registry, "SquaredDifference", kFloatTypes | kIndexTypes)
      .lower(formula([](const Value& x, const Value& y) {
        const Value difference = x - y;
        return difference * difference;
      }))
      .gradient(broadcast_partials({
          [](Backprop& op) { return 2 * op.grad() * (op.input(0) - op.input(1)); },
          [](Backprop& op) { return 2 * op.grad() * (op.input(1) - op.input(0)); },
      }));

  const auto total = [&](const std::string& name, DTypeSet dtypes) -> OpDef& {
    return registry.op(name)
        .input("inputs: N * T")
        .output("sum: T")
        .attr("N: int")
        .attr("T", dtypes)
        .shape([](const Inference& op) {
          if (op.input_count() == 0) throw invalid_argument("There must be at least one input");
          Shape shape = op.node().attrs().contains("shape") ? op.attr<Shape>("shape") : Shape();
          for (const Shape& input : op.inputs()) shape = merge(shape, input);
          return shape;
        })
        .lower([](Lowering& op) {
          Value sum = widen(op.input(0));
          for (const Value& term : op.inputs().subspan(1)) sum = sum + widen(term);
          return cast(sum, op.input(0).dtype());
        })
        .gradient([](Backprop& op) { return std::vector(op.input_count(), op.raw_grad()); });
  };
  total("AddN", kNumberTypes | DTypeSet{DType::kVariant});  // See use_op_for_variants().
  total("AccumulateNV2", kNumberTypes).attr("shape: shape");
}

bool is_integer(const Value& x) { return kIntegerTypes.contains(x.dtype()); }

// y, which the step makes sure is not an integer zero.
const Value& divisor(const Value& x, const Value& y) {
  if (is_integer(y) && x.size() > 0) check(not_equal(y, 0), "Integer division by zero");
  return y;
}

Value quotient(const Value& x, const Value& y) { return x / divisor(x, y); }
Value remainder(const Value& x, const Value& y) { return x % divisor(x, y); }

// Whether a division by y that left this remainder had a negative quotient, and so rounded it up.
Value rounded_up(const Value& rest, const Value& y) { return not_equal(rest, 0) & ((rest < 0) ^ (y < 0)); }

Value floor_quotient(const Value& x, const Value& y) {
  return is_integer(x) ? quotient(x, y) - cast(rounded_up(x % y, y), x.dtype()) : floor(x / y);
}

Value floor_remainder(const Value& x, const Value& y) {
  const Value rest = remainder(x, y);
  return select(rounded_up(rest, y), rest + y, rest);
}

Value truncated_quotient(const Value& x, const Value& y) {
  const Value ratio = quotient(x, y);
  return is_integer(x) ? ratio : select(ratio < 0, map(Fn::kCeil, ratio), floor(ratio));
}

void define_divisions(OpRegistry& registry) {
  // The gradient divides as the op does. It goes through the result because y * y could overflow.
  const OpDef::GradientRule ratio_gradient = broadcast_partials({
      [](Backprop& op) { return apply(op.node().type(), {op.grad(), op.input(1)}); },
      [](Backprop& op) { return -op.grad() * apply(op.node().type(), {op.output(), op.input(1)}); },
  });
  binary(registry, "Div", kNumberTypes).lower(formula(quotient)).gradient(ratio_gradient);
  binary(registry, "RealDiv", kNumberTypes).lower(formula(quotient)).gradient(ratio_gradient);
  binary(registry, "DivNoNan", kInexactTypes)
      .lower(formula([](const Value& x, const Value& y) { return select(equal(y, 0), 0, x / y); }))
      .gradient(ratio_gradient);

  binary(registry, "FloorDiv", kRealTypes).lower(formula(floor_quotient)).no_gradient();
  binary(registry, "FloorMod", kRealTypes)
      .lower(formula(floor_remainder))
      .gradient(broadcast_partials({
          unchanged,
          [](Backprop& op) { return -op.grad() * apply("FloorDiv", {op.input(0), op.input(1)}); },
      }));

  binary(registry, "TruncateDiv", kRealTypes).lower(formula(truncated_quotient)).no_gradient();
  for (const char* name : {"TruncateMod", "Mod"})
    binary(registry, name, kFloatTypes | kIndexTypes).lower(formula(remainder));
}

// The commonest powers, written out: the general function costs as much as a logarithm and an exponential.
Value cheap_power(const Value& x, double exponent) {
  if (exponent == -0.5) return 1 / cheap_power(x, 0.5);
  if (exponent < 0) return cheap_power(1 / x, -exponent);
  if (exponent == 0.5) return select(equal(x, -kInfinity), kInfinity, abs(sqrt(x)));
  if (exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4) return {};
  return exponent == 1 ? x : cheap_power(x, exponent - 1) * x;
}

Value power(const Value& x, const Value& y) {
  if (is_integer(y) && x.size() > 0) check(y >= 0, "Integers to negative integer powers are not allowed");
  if (kFloatTypes.contains(y.dtype()) && y.rank() == 0 && y.builder().is_static(y)) {
    if (Value result = cheap_power(x, y.builder().evaluate(y).number())) return result;
  }
  return pow(x, y);
}

void define_power(OpRegistry& registry) {
  binary(registry, "Pow", kInexactTypes | kSignedIntegerTypes)
      .lower(formula(power))
      .gradient(broadcast_partials({
          [](Backprop& op) { return op.grad() * op.input(1) * apply("Pow", {op.input(0), op.input(1) - 1}); },
          [](Backprop& op) {  // Zero where the base has no logarithm.
            const char* test = kComplexTypes.contains(op.input(0).dtype()) ? "NotEqual" : "Greater";
            const Output base = where(apply_binary(test, op.input(0), 0), op.input(0), 1);
            return op.grad() * op.output() * apply("Log", {base});
          },
      }));
}

// The gradient of x * f(y) by x, taken to be zero where x is.
Output by_factor(Backprop& op) {
  const Output is_used = cast(apply_binary("NotEqual", op.input(0), 0), op.input(0).dtype());
  return op.grad() * apply(op.node().type(), {is_used, op.input(1)});
}

// Huge coordinates are scaled down: the library takes their reciprocals, which a step would flush to zero.
Value angle(const Value& y, const Value& x) {
  const Value scale = select(maximum(abs(x), abs(y)) > 0x1p100, full_like(x, 0x1p-40), 1);
  return map(Fn::kAtan2, y * scale, x * scale);
}

Output over_squared_radius(Backprop& op) {
  return op.grad() / (apply("Square", {op.input(0)}) + apply("Square", {op.input(1)}));
}

// Floats of one sign are ordered as their bits are.
Value next_after(const Value& x, const Value& y) {
  const DType integer = x.dtype() == DType::kFloat64 ? DType::kInt64 : DType::kInt32;
  const int64_t magnitude = integer == DType::kInt64 ? INT64_MAX : INT32_MAX;
  const Value from = bitcast(x, integer);
  const Value to = bitcast(y, integer);
  const Value shrinks = ((from ^ to) < 0) | ((to & magnitude) < (from & magnitude));
  const Value next = select(equal(from & magnitude, 0), (to & ~magnitude) | 1, select(shrinks, from - 1, from + 1));
  const Value is_there = equal(from, to) | equal((from | to) & magnitude, 0);
  return select(is_nan(x) | is_nan(y), x + y, bitcast(select(is_there, to, next), x.dtype()));
}

void define_functions(OpRegistry& registry) {
  binary(registry, "Xlogy", kInexactTypes)
      .lower(formula([](const Value& x, const Value& y) { return select(equal(x, 0), 0, x * log(y)); }))
      .gradient(broadcast_partials({
          by_factor,
          [](Backprop& op) { return op.grad() * apply("Xdivy", {op.input(0), op.input(1)}); },
      }));

  binary(registry, "Xlog1py", kInexactTypes)
      .lower(formula([](const Value& x, const Value& y) { return select(equal(x, 0), 0, x * log1p(y)); }))
      .gradient(broadcast_partials({
          [](Backprop& op) { return op.grad() * apply("Log1p", {op.input(1)}); },
          [](Backprop& op) { return op.grad() * apply("Xdivy", {op.input(0), op.input(1) + 1}); },
      }));

  binary(registry, "Xdivy", kInexactTypes)
      .lower(formula([](const Value& x, const Value& y) { return select(equal(x, 0), 0, x / y); }))
      .gradient(broadcast_partials({
          by_factor,
          [](Backprop& op) { return -op.grad() * apply("Xdivy", {op.input(0), apply("Square", {op.input(1)})}); },
      }));

  registry.op("Atan2")
      .input("y: T")
      .input("x: T")
      .output("z: T")
      .attr("T", kFloatTypes)
      .shape(broadcast_inputs)
      .lower(formula(angle))
      .gradient(broadcast_partials({
          [](Backprop& op) { return op.input(1) * over_squared_radius(op); },
          [](Backprop& op) { return -op.input(0) * over_squared_radius(op); },
      }));

  registry.op("NextAfter")
      .input("x1: T")
      .input("x2: T")
      .output("output: T")
      .attr("T", {DType::kFloat32, DType::kFloat64}, DType::kFloat32)
      .shape(broadcast_inputs)
      .lower(formula(next_after))
      .gradient(broadcast_partials({unchanged, [](Backprop& op) { return zeros_like(op.grad()); }}));

  for (const auto& [name, fn] : {std::pair{"BitwiseAnd", Fn::kAnd},
                                 {"BitwiseOr", Fn::kOr},
                                 {"BitwiseXor", Fn::kXor},
                                 {"LeftShift", Fn::kShiftLeft},
                                 {"RightShift", Fn::kShiftRight}}) {
    binary(registry, name, kIntegerTypes).lower(mapped(fn)).no_gradient();
  }
}

// On a tie the gradient goes to x.
Output took_x(Backprop& op) {
  return apply(op.node().type() == "Maximum" ? "GreaterEqual" : "LessEqual", {op.input(0), op.input(1)});
}

Output is_below(Backprop& op) { return apply("Less", {op.input(0), op.input(1)}); }
Output is_above(Backprop& op) { return apply("Greater", {op.input(0), op.input(2)}); }

void define_bounds(OpRegistry& registry) {
  for (const auto& [name, fn] : {std::pair{"Maximum", Fn::kMax}, {"Minimum", Fn::kMin}}) {
    binary(registry, name, kRealTypes)
        .lower(mapped(fn))
        .gradient(broadcast_partials({
            [](Backprop& op) { return where(took_x(op), op.grad(), 0); },
            [](Backprop& op) { return where(took_x(op), 0, op.grad()); },
        }));
  }

  registry.op("ClipByValue")
      .input("t: T")
      .input("clip_value_min: T")
      .input("clip_value_max: T")
      .output("output: T")
      .attr("T", kRealTypes)
      .shape([](const Inference& op) {
        Shape shape = op.input(0);
        for (const Shape& bound : op.inputs().subspan(1)) {
          if (bound.rank() > 0) shape = merge(shape, bound);
        }
        return shape;
      })
      .lower([](Lowering& op) { return maximum(minimum(op.input(0), op.input(2)), op.input(1)); })
      .gradient(broadcast_partials({
          [](Backprop& op) { return where(apply("LogicalOr", {is_below(op), is_above(op)}), 0, op.grad()); },
          [](Backprop& op) { return where(is_below(op), op.grad(), 0); },
          [](Backprop& op) { return where(is_above(op), op.grad(), 0); },
      }));
}

// For each of two shapes, the axes of their broadcast on which it has no extent but 1. Equal shapes have none.
std::array<Dims, 2> stretched_axes(const Dims& first, const Dims& second) {
  const std::array shapes{first, second};
  for (const Dims& dims : shapes) element_count(dims);  // Rejects negative extents.
  const int rank = broadcast(first, second).rank();
  std::array<Dims, 2> axes;
  if (first == second) return axes;
  for (int side : {0, 1}) {
    const int64_t missing = rank - std::ssize(shapes[side]);
    for (int axis = 0; axis < rank; ++axis) {
      if (axis < missing || shapes[side][axis - missing] == 1) axes[side].push_back(axis);
    }
  }
  return axes;
}

void define_gradient_args(OpRegistry& registry) {
  registry.op("BroadcastArgs")
      .known_input("s0: T")
      .known_input("s1: T")
      .output("r0: T")
      .attr("T", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        for (const Shape& input : op.inputs()) input.with_rank(1);
        return Shape{broadcast(op.shape_value(0), op.shape_value(1)).rank()};
      })
      .lower([](Lowering& op) {
        const Shape result = broadcast(op.integers(0), op.integers(1));
        return constant(op.builder(), Tensor::of_integers(op.attr<DType>("T"), result.dims()));
      })
      .no_gradient();

  registry.op("BroadcastGradientArgs")
      .known_input("s0: T")
      .known_input("s1: T")
      .output("r0: T")
      .output("r1: T")
      .attr("T", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) -> std::vector<Shape> {
        for (const Shape& input : op.inputs()) input.with_rank(1);
        const std::optional<Dims> first = op.integers(0);
        const std::optional<Dims> second = op.integers(1);
        if (!first || !second) return {Shape{kUnknown}, Shape{kUnknown}};
        const std::array<Dims, 2> axes = stretched_axes(*first, *second);
        return {Shape{std::ssize(axes[0])}, Shape{std::ssize(axes[1])}};
      })
      .lower([](Lowering& op) {
        std::vector<Value> results;
        for (const Dims& axes : stretched_axes(op.integers(0), op.integers(1))) {
          results.push_back(constant(op.builder(), Tensor::of_integers(op.attr<DType>("T"), axes)));
        }
        return results;
      })
      .no_gradient();
}

void define_ops(OpRegistry& registry) {
  define_sums_and_products(registry);
  define_divisions(registry);
  define_power(registry);
  define_functions(registry);
  define_bounds(registry);
  define_gradient_args(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
