// Activation functions, each beside the op that computes its gradient.
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluDepth = 1.7580993408473768;  // The scale times the paper's alpha.

// What the gradient op reads besides the gradient.
enum class Reads : uint8_t { kFeatures, kOutputs, kOutputsAsFeatures };

struct Activation {
  std::string name;
  DTypeSet types;
  DType default_type = DType::kInvalid;
  Reads reads;
  OpDef::LoweringRule value;
  OpDef::LoweringRule derivative;  // Of (gradients, features or outputs).
  Partial curvature;               // The gradient of `derivative` by its second input.
};

// The attributes of a node, which its gradient op shares.
Attrs alpha_of(const Backprop& op) {
  return op.node().op().find_attr("alpha") != nullptr ? Attrs{{"alpha", op.attr<float>("alpha")}} : Attrs{};
}

std::array<OpDef*, 2> define_pair(OpRegistry& registry, const Activation& activation) {
  OpDef& forward = registry.op(activation.name)
                       .input("features: T")
                       .output("activations: T")
                       .attr("T", activation.types, activation.default_type)
                       .shape(same_as_input)
                       .lower(activation.value)
                       .gradient([reads = activation.reads](Backprop& op) {
                         const Output second = reads == Reads::kFeatures ? op.input(0) : op.output();
                         return apply(op.node().type() + "Grad", {op.grad(), second}, alpha_of(op));
                       });
  const Partial by_gradients = [](Backprop& op) {
    return apply(op.node().type(), {op.grad(), op.input(1)}, alpha_of(op));
  };
  OpDef& backward = registry.op(activation.name + "Grad")
                        .input("gradients: T")
                        .input(activation.reads == Reads::kOutputs ? "outputs: T" : "features: T")
                        .output("backprops: T")
                        .attr("T", activation.types, activation.default_type)
                        .shape(merge_inputs)
                        .lower(activation.derivative)
                        .gradient(partials({by_gradients, activation.curvature}));
  return {&forward, &backward};
}

Output straight(Backprop& op) { return zeros_like(op.input(1)); }

// Below zero, the derivative of an exponential unit is its output plus a constant.
Output exponential(Backprop& op) { return where(apply_binary("Less", op.input(1), 0), op.grad() * op.input(0), 0); }

// x where `sign` is positive, and elsewhere x times the op's alpha.
Value leak(const Lowering& op, const Value& x, const Value& sign) {
  return cast(select(sign > 0, widen(x), widen(x) * op.attr<float>("alpha")), x.dtype());
}

void define_ops(OpRegistry& registry) {
  const auto define = [&](const Activation& activation) { return define_pair(registry, activation); };

  // A rectifier's output tells its slope as well as its input does, and the next layer's gradient keeps it anyway.
  define({
      .name = "Relu",
      .types = kRealTypes,
      .reads = Reads::kOutputsAsFeatures,
      .value = formula([](const Value& x) { return maximum(x, 0); }),
      .derivative = formula([](const Value& g, const Value& x) { return select(x > 0, g, 0); }),
      .curvature = straight,
  });

  define({
      .name = "Relu6",
      .types = kRealTypes,
      .reads = Reads::kOutputsAsFeatures,
      .value = formula([](const Value& x) { return minimum(maximum(x, 0), 6); }),
      .derivative = formula([](const Value& g, const Value& x) { return select((x > 0) & (x < 6), g, 0); }),
      .curvature = straight,
  });

  const Activation leaky{
      .name = "LeakyRelu",
      .types = kFloatTypes,
      .default_type = DType::kFloat32,
      .reads = Reads::kFeatures,
      .value = [](Lowering& op) { return leak(op, op.input(0), op.input(0)); },
      .derivative = [](Lowering& op) { return leak(op, op.input(0), op.input(1)); },
      .curvature = straight,
  };
  for (OpDef* op : define(leaky)) op->attr("alpha: float", 0.2);

  define({
      .name = "Elu",
      .types = kFloatTypes,
      .reads = Reads::kOutputs,
      .value = formula([](const Value& x) { return select(x < 0, expm1(x), x); }),
      .derivative = formula([](const Value& g, const Value& y) { return select(y < 0, g * (y + 1), g); }),
      .curvature = exponential,
  });

  define({
      .name = "Selu",
      .types = kFloatTypes,
      .reads = Reads::kOutputs,
      .value = formula([](const Value& x) { return select(x < 0, kSeluDepth * expm1(x), kSeluScale * x); }),
      .derivative =
          formula([](const Value& g, const Value& y) { return g * select(y < 0, y + kSeluDepth, kSeluScale); }),
      .curvature = exponential,
  });

  define({
      .name = "Softplus",
      .types = kFloatTypes,
      .reads = Reads::kFeatures,
      .value = formula([](const Value& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }),
      .derivative = formula([](const Value& g, const Value& x) { return g * sigmoid(x); }),
      .curvature = [](Backprop& op) { return op.grad() * op.output() * apply("Sigmoid", {-op.input(1)}); },
  });

  define({
      .name = "Softsign",
      .types = kFloatTypes,
      .reads = Reads::kFeatures,
      .value = formula([](const Value& x) { return x / (1 + abs(x)); }),
      .derivative = formula([](const Value& g, const Value& x) {
        const Value denominator = 1 + abs(x);
        return g / (denominator * denominator);
      }),
      .curvature =
          [](Backprop& op) {
            return -2 * op.grad() * op.output() * apply("Sign", {op.input(1)}) / (1 + apply("Abs", {op.input(1)}));
          },
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
