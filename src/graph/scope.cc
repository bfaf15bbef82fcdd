#include "graph/scope.h"

#include "graph/op_def.h"

namespace tensormill {

FlowContext* enclosing_function(FlowContext* context) {
  while (context != nullptr && !context->is_function()) context = context->parent();
  return context;
}

bool encloses(const FlowContext* outer, const FlowContext* inner) {
  while (inner != outer && inner != nullptr) inner = inner->parent();
  return inner == outer;
}

void check_visible(const Node& node, const FlowContext* from) {
  if (!encloses(enclosing_function(node.context()), from)) {
    throw invalid_argument("Cannot use '{}' outside the while loop that it is in", node.name());
  }
}

std::string nested_prefix(Graph& graph, const std::string& name) {
  if (name.empty() || name.ends_with('/')) return name;
  return graph.unique_name(graph.scope().prefix + name) + '/';
}

Node& create_node(Graph& graph, std::string_view op, std::vector<Output> inputs, Attrs attrs, const std::string& name) {
  const Scope& scope = graph.scope();
  NodeSpec spec{.op = &OpRegistry::global().find(op),
                .name = nested_prefix(graph, name.empty() ? std::string(op) : name),
                .inputs = std::move(inputs),
                .control_inputs = scope.control_inputs,
                .attrs = std::move(attrs),
                .device = scope.device,
                .context = scope.context};
  spec.name.pop_back();
  if (spec.context != nullptr) spec.context->admit(spec);
  for (const Output& input : spec.inputs) {
    if (input) check_visible(*input.node, spec.context);
  }
  for (const Node* control : spec.control_inputs) check_visible(*control, spec.context);
  return graph.add_node(std::move(spec));
}

}  // namespace tensormill
