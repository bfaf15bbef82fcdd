#include "models/saver.h"

#include <algorithm>

#include "formats/checkpoint/reader.h"
#include "graph/expression.h"
#include "graph/op_def.h"
#include "graph/scope.h"
#include "models/signature_runner.h"

namespace tensormill {
namespace {

bool is_resource(const Node& variable) { return !variable.output_is_ref(0); }

Node& assign(Node& variable, Output value) {
  Graph& graph = variable.graph();
  if (is_resource(variable)) return create_node(graph, "AssignVariableOp", {variable.output(0), value});
  return create_node(graph, "Assign", {variable.output(0), value},
                     {{"validate_shape", variable.output(0).shape().is_known()}});
}

Output strings(Graph& graph, const std::vector<std::string>& values) {
  const Tensor tensor(DType::kString, {std::ssize(values)});
  std::ranges::copy(values, tensor.data<std::string>());
  return constant(graph, tensor);
}

void run_with_prefix(Session& session, Graph& graph, const SaverDef& saver, const std::string& op,
                     const std::string& prefix) {
  const Signature step{.feeds = {tensor_named(graph, saver.filename_tensor)}, .targets = {&node_named(graph, op)}};
  session.run(*session.prepare(step), std::vector{Tensor::scalar(prefix)});
}

}  // namespace

bool is_variable(const Node& node) { return node.op().role() == Role::kVariable; }

NamedVariables variables_of(const Graph& graph) {
  const auto lock = graph.lock();
  NamedVariables variables;
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph.node(id);
    if (is_variable(node) && enclosing_function(node.context()) == nullptr) variables[node.name()] = &node;
  }
  return variables;
}

Output value_of(Node& variable) {
  if (!is_resource(variable)) return variable.output(0);
  const std::string name = variable.name() + "/Read/ReadVariableOp";
  Node* reader = variable.graph().find(name);
  if (reader != nullptr && reader->type() == "ReadVariableOp" && reader->input(0).node == &variable) {
    return reader->output(0);
  }
  const SavedScope scope(variable.graph());
  variable.graph().scope() = {};
  const Attrs attrs{{"dtype", variable.attr("dtype")}};
  return create_node(variable.graph(), "ReadVariableOp", {variable.output(0)}, attrs, name).output(0);
}

SaverDef add_saver(Graph& graph, const NamedVariables& variables) {
  if (variables.empty()) throw invalid_argument("No variables to save");
  std::vector<std::string> names;
  std::vector<Output> values;
  std::vector<DType> dtypes;
  for (const auto& [name, variable] : variables) {
    if (!is_variable(*variable)) throw invalid_argument("Cannot save '{}', which is no variable", variable->name());
    names.push_back(name);
    values.push_back(value_of(*variable));
    dtypes.push_back(values.back().dtype());
  }

  const SavedScope scope(graph);
  graph.scope() = {.prefix = nested_prefix(graph, "save")};
  const Output prefix = constant(graph, Tensor::scalar<std::string>("model"));
  const std::vector<Output> entries{prefix, strings(graph, names),
                                    strings(graph, std::vector<std::string>(names.size()))};

  Node& restored = create_node(graph, "RestoreV2", entries, {{"dtypes", dtypes}});
  std::vector<Node*> assignments;
  for (const auto& [name, variable] : variables) {
    assignments.push_back(&assign(*variable, restored.output(static_cast<int>(assignments.size()))));
  }

  values.insert(values.begin(), entries.begin(), entries.end());
  scope->control_inputs = {&create_node(graph, "SaveV2", values)};
  const Output saved = create_node(graph, "Identity", {prefix}, {}, "control_dependency").output(0);
  scope->control_inputs = assignments;
  return {prefix.name(), saved.name(), create_node(graph, "NoOp", {}, {}, "restore_all").name()};
}

void save_variables(Session& session, Graph& graph, const SaverDef& saver, const std::string& prefix) {
  run_with_prefix(session, graph, saver, saver.save_tensor, prefix);
}

void restore_variables(Session& session, Graph& graph, const SaverDef& saver, const std::string& prefix) {
  run_with_prefix(session, graph, saver, saver.restore_op, prefix);
}

void restore_namesakes(Session& session, Graph& graph, NamedVariables variables, const std::string& prefix) {
  const std::vector<std::string> names = CheckpointReader(prefix).names();
  std::erase_if(variables, [&](const auto& entry) { return !std::ranges::binary_search(names, entry.first); });
  if (!variables.empty()) restore_variables(session, graph, add_saver(graph, variables), prefix);
}

}  // namespace tensormill
