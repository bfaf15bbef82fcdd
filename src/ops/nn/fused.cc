// What TensorFlow's graph optimizer leaves in a stored graph: a product or convolution, and a list of what follows it.
// They are lowered part by part, and the compiler fuses them again.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/nn/windows.h"
#include "ops/other_op.h"

namespace tensormill::ops {
namespace {

using Names = std::vector<std::string>;

// How many of the node's further inputs a stage takes.
int argument_count(const std::string& stage) {
  static constexpr std::array kActivations{"Relu",    "Relu6",     "Elu",       "Tanh",
                                           "Sigmoid", "LeakyRelu", "GeluExact", "GeluApproximate"};
  if (stage == "BiasAdd" || stage == "Add") return 1;
  if (stage == "FusedBatchNorm") return 4;
  if (std::ranges::count(kActivations, stage) == 0) throw unimplemented("'{}' cannot be among the fused_ops", stage);
  return 0;
}

int channel_axis(const OpContext& op) { return is_channels_first(op) ? 1 : -1; }

Shape fused_shape(const Inference& op, const std::string& base) {
  Shape shape = infer_as(base, op, 2);
  int next = 2;
  for (const std::string& stage : op.attr<Names>("fused_ops")) {
    for (const int end = next + argument_count(stage); next < end; ++next) {
      if (next == op.input_count()) throw invalid_argument("The fused {} lacks an argument", stage);
      if (op.node().input(next).dtype() != op.attr<DType>("T")) throw DTypeError("The arguments must be of type T");
      if (stage == "Add") {
        shape = merge(shape, op.input(next));
      } else {
        merge(op.input(next), {shape[channel_axis(op)]});
      }
    }
  }
  return shape;
}

Value apply_stage(const Lowering& op, const std::string& stage, const Value& x, std::span<const Value> arguments) {
  const auto channels = [&](int index) {
    const Value vector = widen(arguments[index]);
    return is_channels_first(op) ? reshape(vector, {vector.size(), 1, 1}) : vector;
  };
  if (stage == "BiasAdd") return x + channels(0);
  if (stage == "Add") return x + widen(arguments[0]);
  if (stage == "FusedBatchNorm")
    return (x - channels(2)) * (channels(0) / sqrt(channels(3) + op.attr<float>("epsilon"))) + channels(1);
  if (stage == "LeakyRelu") return select(x > 0, x, x * op.attr<float>("leakyrelu_alpha"));
  if (stage == "GeluExact") return x * (1 + map(Fn::kErf, x / std::numbers::sqrt2)) / 2;
  if (stage == "GeluApproximate")
    return x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
  return lower_as(stage, op, {x});
}

Value lower_fused(Lowering& op, const std::string& base) {
  Value x = widen(lower_as(base, op, {op.input(0), op.input(1)}));
  std::span<const Value> arguments = op.inputs().subspan(2);
  for (const std::string& stage : op.attr<Names>("fused_ops")) {
    x = apply_stage(op, stage, x, arguments);
    arguments = arguments.subspan(argument_count(stage));
  }
  return cast(x, op.attr<DType>("T"));
}

void define_ops(OpRegistry& registry) {
  const auto fused = [](OpDef& op, const std::string& base) -> OpDef& {
    return op.attr("T", kFloatTypes)
        .attr("num_args: int")
        .attr("fused_ops: list(string)", Names())
        .attr("epsilon: float", 0.0001)
        .attr("leakyrelu_alpha: float", 0.2)
        .shape([base](const Inference& node) { return fused_shape(node, base); })
        .lower([base](Lowering& node) { return lower_fused(node, base); });
  };
  fused(registry.op("_FusedMatMul"), "MatMul")
      .input("a: T")
      .input("b: T")
      .input("args: num_args * T")
      .output("product: T")
      .attr("transpose_a: bool", false)
      .attr("transpose_b: bool", false);

  const auto convolution = [&](const std::string& base) -> OpDef& {
    return fused(sliding_op(registry, "_Fused" + base, 2), base)
        .input("input: T")
        .input("filter: T")
        .attr("dilations: list(int)", Dims(4, 1));
  };
  convolution("Conv2D")
      .input("args: TArgs")
      .attr("TArgs: list(type)")
      .attr("num_host_args: int", int64_t{0})
      .attr("padding: {SAME, VALID, EXPLICIT}")
      .attr("explicit_paddings: list(int)", Dims())
      .attr("filter_format: {HWIO}", "HWIO")
      .attr("use_cudnn_on_gpu: bool", true);
  convolution("DepthwiseConv2dNative").input("args: num_args * T").attr("padding: {SAME, VALID}");
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
