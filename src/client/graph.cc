#include "client/graph.h"

#include "models/signature_runner.h"

namespace tensormill::client {
namespace {

void run_after(const SavedScope& scope, const std::vector<Fetch>& earlier) {
  for (const Fetch& step : earlier) {
    if (step.node == nullptr) throw invalid_argument("A control dependency is an empty Output or a null Node");
    scope->control_inputs.push_back(step.node);
  }
}

}  // namespace

Output Graph::placeholder(const std::string& name, DType dtype, const Shape& shape) const {
  return create_node(*graph_, "Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name).output(0);
}

Output Graph::constant(const Input& value, DType dtype, const std::string& name) const {
  return Input(tensor(value, dtype)).to_output(*graph_, dtype, name);
}

Output Graph::output(const std::string& name) const { return tensor_named(*graph_, name); }

Node* Graph::node(const std::string& name) const {
  Node* node = graph_->find(name);
  if (node == nullptr) throw not_found("The graph has no node '{}'", name);
  return node;
}

Node* group(const std::vector<Fetch>& steps, const std::string& name) {
  if (steps.empty() || steps.front().node == nullptr) throw invalid_argument("There is nothing to group");
  tensormill::Graph& graph = steps.front().node->graph();
  const ControlDependencies after(graph, steps);
  return &create_node(graph, "NoOp", {}, {}, name);
}

NameScope::NameScope(tensormill::Graph& graph, const std::string& name) : scope_(graph) {
  scope_->prefix = nested_prefix(graph, name);
}

DeviceScope::DeviceScope(tensormill::Graph& graph, const std::string& device) : scope_(graph) {
  scope_->device = device;
}

ControlDependencies::ControlDependencies(tensormill::Graph& graph, const std::vector<Fetch>& earlier) : scope_(graph) {
  run_after(scope_, earlier);
}

}  // namespace tensormill::client
