// Variables of both kinds, and their plain reads and writes. The planner orders those; a lowering only gives the new
// value.
#include "graph/variables.h"

#include "ops/family.h"
#include "ops/state/variable_forms.h"
#include "runtime/kernel_call.h"

namespace tensormill::ops {
namespace {

using enum VariableForm;

Shape assigned_shape(const Shape& variable, const Shape& value) {
  if (!variable.is_compatible_with(value)) {
    throw invalid_argument("Assign requires shapes of both tensors to match. lhs shape= {} rhs shape= {}",
                           to_string(variable), to_string(value));
  }
  return merge(variable, value);
}

OpDef& variable_op(OpRegistry& registry, const std::string& name, const std::string& output) {
  return registry.op(name)
      .output(output)
      .attr("shape: shape")
      .attr("dtype", kAllTypes)
      .attr("container: string", "")
      .attr("shared_name: string", "")
      .role(Role::kVariable)
      .no_gradient();
}

void define_probe(OpDef& op) {
  op.output("is_initialized: bool")
      .shape(scalar_shape)
      .role(Role::kProbe)
      .lower([](Lowering& op) { return constant(op.builder(), Tensor::scalar(static_cast<bool>(op.input(0)))); })
      .no_gradient();
}

void define_counter(OpDef& op) {
  op.output("output: T")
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

void define_writes(OpRegistry& registry) {
  const auto write = [&](const std::string& name, VariableForm form, DTypeSet dtypes, OpDef::ShapeRule rule) -> OpDef& {
    const std::string type = form == kReference ? "T" : "dtype";
    OpDef& op = registry.op(name).input(variable_arg(form, form == kReference ? "ref" : "resource", type));
    return as_update(op.input("value: " + type).attr(type, dtypes), form, std::move(rule));
  };
  const auto assign = [&](const std::string& name, VariableForm form, OpDef::ShapeRule rule) -> OpDef& {
    return write(name, form, kAllTypes, std::move(rule))
        .attr("validate_shape: bool", form == kReference)
        .role(Role::kAssign)
        .lower([](Lowering& op) { return op.input(1); });
  };
  assign("Assign", kReference, [](const Inference& op) {
    return op.attr<bool>("validate_shape") ? assigned_shape(op.input(0), op.input(1)) : op.input(1);
  }).attr("use_locking: bool", true);
  // Every read trusts the declared shape, so that much holds in any case.
  assign("AssignVariableOp", kResource, [](const Inference& op) {
    return assigned_shape(op.attr<bool>("validate_shape") ? op.input(0) : value_shape(op.node().input(0)), op.input(1));
  });

  const auto update = [&](const std::string& name, Fn fn) {
    const auto shape = [](const Inference& op) { return merge(op.input(0), op.input(1)); };
    const auto lower = [fn](Lowering& op) { return map(fn, op.input(0), op.input(1)); };
    write(name, kReference, kNumberTypes, shape).attr("use_locking: bool", false).lower(lower);
    write(name + "VariableOp", kResource, kNumberTypes, shape).lower(lower);
  };
  update("AssignAdd", Fn::kAdd);
  update("AssignSub", Fn::kSub);

  define_counter(registry.op("CountUpTo").input("ref: Ref(T)"));
  define_counter(registry.op("ResourceCountUpTo").input("resource: Handle(T)"));
}

Results<Tensor> destroy(KernelContext& op) {
  const Handle& object = *op.input(0).data<Handle>();
  const auto* handle = dynamic_cast<VariableHandle*>(object.get());
  const bool existed = handle != nullptr ? handle->variable.clear()
                                         : dynamic_cast<KernelCall&>(op).environment().resources.forget(object);
  if (!existed && !op.attr<bool>("ignore_lookup_error")) throw not_found("The resource does not exist");
  return {};
}

void define_ops(OpRegistry& registry) {
  variable_op(registry, "VariableV2", "ref: Ref(dtype)").shape([](const Inference& op) {
    return op.attr<Shape>("shape");
  });
  // Its shape dates from when an empty one meant an unknown one.
  variable_op(registry, "Variable", "ref: Ref(dtype)").shape([](const Inference& op) {
    return op.attr<Shape>("shape").rank() == 0 ? Shape() : op.attr<Shape>("shape");
  });
  variable_op(registry, "VarHandleOp", "resource: resource")
      .attr("debug_name: string", "")
      .attr("allowed_devices: list(string)", std::vector<std::string>())
      .shape(scalar_shape);

  define_probe(registry.op("IsVariableInitialized").input("ref: Ref(dtype)").attr("dtype", kAllTypes));
  define_probe(registry.op("VarIsInitializedOp").input("resource: Handle()"));
  define_writes(registry);

  registry.op("ReadVariableOp")
      .input("resource: Handle(dtype)")
      .output("value: dtype")
      .attr("dtype", kAllTypes)
      .shape(same_as_input)
      .role(Role::kRead)
      .gradient([](Backprop& op) { return op.raw_grad(); });

  registry.op("VariableShape")
      .measured_input("input: Handle()")
      .output("output: out_type")
      .attr("out_type", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) { return Shape{op.input(0).has_rank() ? op.input(0).rank() : kUnknown}; })
      .lower([](Lowering& op) {
        return constant(op.builder(), Tensor::of_integers(op.attr<DType>("out_type"), op.input(0).dims()));
      })
      .no_gradient();

  // A read is copied only where a later write would show in it.
  registry.op("DisableCopyOnRead").input("resource: resource").role(Role::kNoOp).no_gradient();

  registry.op("DestroyResourceOp")
      .input("resource: resource")
      .attr("ignore_lookup_error: bool", true)
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return Results<Shape>();
      })
      .role(Role::kDestroy)
      .kernel(destroy)
      .stateful()
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
