// The ops that steer a step. The executor runs them itself, so they have neither lowering nor kernel.
#include "ops/family.h"

namespace tensormill::ops {
namespace {

std::vector<Shape> switch_shapes(const Inference& op) {
  op.input(1).with_rank(0);
  return {op.input(0), op.input(0)};
}

// These two rules serve a Switch or Merge that stands alone, as in an imported graph. A gradient is dead exactly when
// its tensor is.
Output switch_gradient(Backprop& op) {
  const auto side = [&](int index) {
    const Output zeros_or_gradient = op.grad(index);
    return apply_all("Switch", {zeros_or_gradient, op.input(1)})[index];
  };
  return apply("Merge", {side(0), side(1)});
}

std::vector<Output> merge_gradient(Backprop& op) {
  std::vector<Output> gradients;
  for (int i = 0; i < op.input_count(); ++i) {
    const Output was_chosen = apply("Equal", {op.output(1), int_scalar(op.graph(), i)});
    gradients.push_back(apply_all("Switch", {op.grad(), was_chosen})[1]);
  }
  return gradients;
}

void define_ops(OpRegistry& registry) {
  const auto define_switch = [&](const std::string& name, const std::string& type) {
    registry.op(name)
        .input("data: " + type)
        .input("pred: bool")
        .output("output_false: " + type)
        .output("output_true: " + type)
        .attr("T", kAllTypes)
        .shape(switch_shapes)
        .role(Role::kSwitch)
        .gradient(switch_gradient);
  };
  define_switch("Switch", "T");
  define_switch("RefSwitch", "Ref(T)");

  registry.op("Merge")
      .input("inputs: N * T")
      .output("output: T")
      .output("value_index: int32")
      .attr("T", kAllTypes)
      .attr("N: int")
      .shape([](const Inference& op) {
        if (op.inputs().empty()) throw invalid_argument("Merge needs at least one input");
        Shape shape = op.input(0);
        for (const Shape& other : op.inputs()) shape = either(shape, other);
        return std::vector{shape, Shape::scalar()};
      })
      .role(Role::kMerge)
      .gradient(merge_gradient);

  // A NoOp that runs even if the nodes that it waits for are dead.
  registry.op("ControlTrigger").role(Role::kNoOp).no_gradient();

  registry.op("While")
      .input("input: T")
      .output("output: T")
      .attr("T: list(type)")
      .attr("cond: func")
      .attr("body: func")
      .attr("output_shapes: list(shape)", std::vector<Shape>())
      .attr("parallel_iterations: int", int64_t{10})
      .shape([](const Inference& op) {
        const auto& shapes = op.attr<std::vector<Shape>>("output_shapes");
        return shapes.empty() ? std::vector<Shape>(op.inputs().begin(), op.inputs().end()) : shapes;
      })
      .role(Role::kLoop)
      .stateful();

  const auto define_argument = [&](const std::string& name, const std::string& type) {
    registry.op(name)
        .output("output: " + type)
        .attr("T", kAllTypes)
        .attr("index: int")
        .attr("shape: shape", Shape())
        .shape([](const Inference& op) { return op.attr<Shape>("shape"); })
        .role(Role::kPlaceholder)
        .no_gradient();
  };
  define_argument("_Arg", "T");
  define_argument("_RefArg", "Ref(T)");
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
