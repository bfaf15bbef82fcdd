// Where values enter a graph, and the ops that only pass them on.
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Gradient pass_on(Backprop& op) { return op.raw_grad(); }

void define_ops(OpRegistry& registry) {
  registry.op("Const")
      .output("output: dtype")
      .attr("value: tensor")
      .attr("dtype", kAllTypes)
      .shape([](const Inference& op) {
        const auto& value = op.attr<Tensor>("value");
        if (value.dtype() != op.attr<DType>("dtype")) throw DTypeError("A constant's value must have its dtype");
        return value.dims();
      })
      .lower([](Lowering& op) { return constant(op.builder(), op.attr<Tensor>("value")); })
      .no_gradient();

  registry.op("Placeholder")
      .output("output: dtype")
      .attr("dtype", kAllTypes)
      .attr("shape: shape", Shape())
      .shape([](const Inference& op) { return op.attr<Shape>("shape"); })
      .role(Role::kPlaceholder)
      .no_gradient();

  registry.op("PlaceholderWithDefault")
      .input("input: dtype")
      .output("output: dtype")
      .attr("dtype", kAllTypes)
      .attr("shape: shape")
      .shape([](const Inference& op) {
        merge(op.input(0), op.attr<Shape>("shape"));
        return op.attr<Shape>("shape");
      })
      .role(Role::kAlias)
      .gradient(pass_on);

  registry.op("NoOp").role(Role::kNoOp).no_gradient();

  const auto alias = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .output("output: T")
        .attr("T", kAllTypes)
        .shape(same_as_input)
        .role(Role::kAlias)
        .moves_elements();
  };
  alias("Identity").gradient(pass_on);
  alias("StopGradient").no_gradient();
  alias("PreventGradient").attr("message: string", "").gradient([](Backprop& op) -> Output {
    throw not_found("Gradient explicitly disabled. Reason: {}", op.attr<std::string>("message"));
  });
  alias("GuaranteeConst").gradient(pass_on);

  registry.op("RefIdentity")
      .input("input: Ref(T)")
      .output("output: Ref(T)")
      .attr("T", kAllTypes)
      .shape(same_as_input)
      .role(Role::kAlias)
      .gradient(pass_on);

  registry.op("IdentityN")
      .input("input: T")
      .output("output: T")
      .attr("T: list(type)")
      .shape([](const Inference& op) { return std::vector(op.inputs().begin(), op.inputs().end()); })
      .role(Role::kAlias)
      .moves_elements()
      .gradient([](Backprop& op) {
        std::vector<Gradient> gradients(op.input_count());
        for (int i = 0; i < op.input_count(); ++i) gradients[i] = op.raw_grad(i);
        return gradients;
      });

  registry.op("EnsureShape")
      .input("input: T")
      .output("output: T")
      .attr("shape: shape")
      .attr("T", kAllTypes)
      .shape([](const Inference& op) { return merge(op.input(0), op.attr<Shape>("shape")); })
      .lower([](Lowering& op) { return op.input(0); })
      .moves_elements()
      .gradient(pass_on);

  // Unlike Identity, these give the value that a variable has at that moment.
  const auto copy = [&](const std::string& name, std::string_view input, std::string_view output) {
    registry.op(name)
        .input(input)
        .output(output)
        .attr("T", kAllTypes)
        .shape(same_as_input)
        .lower([](Lowering& op) { return op.input(0); })
        .moves_elements()
        .gradient(pass_on);
  };
  copy("Snapshot", "input: T", "output: T");
  copy("DeepCopy", "x: T", "y: T");
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
