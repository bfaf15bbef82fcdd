// Reference variables and their plain writes. The planner orders the writes; a lowering only gives the new value.
#include "ops/family.h"

namespace tensormill::ops {
namespace {

void define_ops(OpRegistry& registry) {
  registry.op("VariableV2")
      .output("ref: Ref(dtype)")
      .attr("shape: shape")
      .attr("dtype", kAllTypes)
      .attr("container: string", "")
      .attr("shared_name: string", "")
      .shape([](const Inference& op) { return op.attr<Shape>("shape"); })
      .role(Role::kVariable)
      .no_gradient();

  registry.op("IsVariableInitialized")
      .input("ref: Ref(dtype)")
      .output("is_initialized: bool")
      .attr("dtype", kAllTypes)
      .shape(scalar_shape)
      .role(Role::kProbe)
      .lower([](Lowering& op) { return constant(op.builder(), Tensor::scalar(static_cast<bool>(op.input(0)))); })
      .no_gradient();

  registry.op("Assign")
      .input("ref: Ref(T)")
      .input("value: T")
      .output("output_ref: Ref(T)")
      .attr("T", kAllTypes)
      .attr("validate_shape: bool", true)
      .attr("use_locking: bool", true)
      .shape([](const Inference& op) {
        if (!op.attr<bool>("validate_shape")) return op.input(1);
        if (!op.input(0).is_compatible_with(op.input(1))) {
          throw invalid_argument("Assign requires shapes of both tensors to match. lhs shape= {} rhs shape= {}",
                                 to_string(op.input(0)), to_string(op.input(1)));
        }
        return merge(op.input(0), op.input(1));
      })
      .role(Role::kAssign)
      .lower([](Lowering& op) { return op.input(1); })
      .no_gradient();

  const auto update = [&](const std::string& name, Fn fn) {
    registry.op(name)
        .input("ref: Ref(T)")
        .input("value: T")
        .output("output_ref: Ref(T)")
        .attr("T", kNumberTypes)
        .attr("use_locking: bool", false)
        .shape([](const Inference& op) { return merge(op.input(0), op.input(1)); })
        .role(Role::kUpdate)
        .lower([fn](Lowering& op) { return map(fn, op.input(0), op.input(1)); })
        .no_gradient();
  };
  update("AssignAdd", Fn::kAdd);
  update("AssignSub", Fn::kSub);

  registry.op("CountUpTo")
      .input("ref: Ref(T)")
      .output("output: T")
      .attr("limit: int")
      .attr("T", kIndexTypes)
      .shape([](const Inference& op) { return op.input(0).with_rank(0); })
      .role(Role::kUpdate)
      .lower([](Lowering& op) {
        const Value& count = op.input(0);
        const int64_t limit = op.attr<int64_t>("limit");
        check(cast(count, DType::kInt64) < limit, fmt::format("Reached limit of {}", limit), {}, Code::kOutOfRange);
        return std::vector{count + 1, count};
      })
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
