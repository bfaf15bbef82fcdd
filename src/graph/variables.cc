#include "graph/variables.h"

#include <absl/container/flat_hash_set.h>

#include <vector>

#include "graph/control_flow_blocks.h"
#include "graph/expression.h"
#include "graph/op_def.h"

namespace tensormill {
namespace {

// What a tensor passes on, or nothing if its node makes it. A loop is taken to keep its handles: the planner checks.
std::vector<Output> passed_on(Output value) {
  if (const Output outer = outer_value(value)) return {outer};
  const Node& node = *value.node;
  const Role role = node.op().role();
  const bool is_handle = value.dtype() == DType::kResource;
  if (role == Role::kAlias || (is_handle && role == Role::kLoop)) return {node.input(value.index)};
  if (role == Role::kSwitch || (value.is_ref() && !node.inputs().empty())) return {node.input(0)};
  if (is_handle && role == Role::kMerge) return node.inputs();
  if (const auto* block = dynamic_cast<LoopBlock*>(node.context()); is_handle && block && node.type() == "_Arg") {
    return {block->loop().variable(static_cast<int>(node.attr<int64_t>("index"))).initial};
  }
  return {};
}

}  // namespace

Node* variable_behind(Output value) {
  const auto lock = value.graph().lock();
  Node* variable = nullptr;
  absl::flat_hash_set<Output> seen;
  for (std::vector pending{value}; !pending.empty();) {
    const Output next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    const std::vector<Output> sources = passed_on(next);
    pending.insert(pending.end(), sources.begin(), sources.end());
    if (!sources.empty()) continue;
    if (variable != nullptr || next.node->op().role() != Role::kVariable) return nullptr;
    variable = next.node;
  }
  return variable;
}

Output handle_outside(const FlowContext& context, Output value) {
  Node* const variable = value.dtype() == DType::kResource ? variable_behind(value) : nullptr;
  return variable != nullptr && !encloses(&context, variable->context()) ? variable->output(0) : Output{};
}

DType value_dtype(Output x) {
  if (x.dtype() != DType::kResource) return x.dtype();
  const Node* variable = variable_behind(x);
  return variable != nullptr ? variable->attr<DType>("dtype") : DType::kInvalid;
}

Shape value_shape(Output x) {
  if (x.dtype() != DType::kResource) return x.shape();
  const Node* variable = variable_behind(x);
  return variable != nullptr ? variable->attr<Shape>("shape") : Shape();
}

Output value_shape_of(Output x, DType dtype) {
  if (x.dtype() != DType::kResource) return shape_of(x, dtype);
  const Shape shape = value_shape(x);
  return shape.is_known() ? int_vector(x.graph(), shape.dims(), dtype)
                          : apply("VariableShape", {x}, {{"out_type", dtype}});
}

bool writes_variables(const Node& node) {
  const Role role = node.op().role();
  return role == Role::kAssign || role == Role::kUpdate || role == Role::kDestroy;
}

}  // namespace tensormill
