#include "graph/graph_import.h"

#include <memory>
#include <set>

#include "formats/messages.h"
#include "graph/import/graph_instance.h"
#include "graph/tensor_name.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::FunctionDefLibrary;
using tensorflow::NodeDef;

// `library` stands for that of `def`. The graph keeps it.
ImportedGraph import_with(Graph& graph, const tensorflow::GraphDef& def,
                          const std::shared_ptr<const FunctionDefLibrary>& library, const ImportOptions& options) {
  const StoredGraph stored(def);
  const SavedScope scope(graph);
  if (!options.prefix.empty()) {
    const std::string prefix = options.prefix.substr(0, options.prefix.find_last_not_of('/') + 1);
    scope->prefix = options.uniquify_prefix ? nested_prefix(graph, prefix) : scope->prefix + prefix + '/';
  }
  scope->control_inputs = options.control_inputs;
  FunctionLibrary& known = FunctionLibrary::of(graph);
  StoredFunctions functions(library, &known, options.producer_ops);
  NodeBuilder builder(graph, functions, options, def.has_versions() ? def.versions().producer() : def.version());
  ImportedGraph imported = import_nodes(builder, stored);
  known.add_imported(library);
  return imported;
}

// A call of a function by its name, with the types that its inputs imply.
NodeDef with_implied_types(NodeDef call, const tensorflow::OpDef& signature, const std::vector<Output>& inputs) {
  if (signature.input_arg_size() != std::ssize(inputs)) return call;
  for (int i = 0; i < signature.input_arg_size(); ++i) {
    const std::string& attr = signature.input_arg(i).type_attr();
    if (attr.empty() || call.attr().contains(attr)) continue;
    (*call.mutable_attr())[attr].set_type(static_cast<tensorflow::DataType>(inputs[i].dtype()));
  }
  return call;
}

}  // namespace

Node& ImportedGraph::node(const std::string& name) const {
  const auto found = nodes.find(name);
  if (found == nodes.end()) throw invalid_argument("'{}' is not in the GraphDef, or is inside a loop", name);
  return *found->second;
}

Output ImportedGraph::output(const std::string& name) const {
  const auto [node_name, index] = TensorName::parse(name);
  const auto replaced = mapped.find(fmt::format("{}:{}", node_name, index));
  if (replaced != mapped.end()) return replaced->second;
  Node& source = node(std::string(node_name));
  if (index < 0 || index >= source.output_count()) throw invalid_argument("'{}' is not in the GraphDef", name);
  return source.output(index);
}

ImportedGraph import_graph_def(Graph& graph, const tensorflow::GraphDef& def, const ImportOptions& options) {
  return import_with(graph, def, std::make_shared<const FunctionDefLibrary>(def.library()), options);
}

ImportedGraph import_graph_def(Graph& graph, std::string_view serialized, ImportOptions options,
                               std::string_view producer_ops) {
  tensorflow::GraphDef def;
  tensorflow::OpList ops;
  if (options.producer_ops == nullptr) options.producer_ops = &ops;
  try {
    parse_message(serialized, MessageForm::kBinary, "The buffer", def);
    parse_message(producer_ops, MessageForm::kBinary, "The producer's list of ops", ops);
  } catch (const Error& error) {
    throw Error(Code::kInvalidArgument, error.what());
  }
  return import_with(graph, def, std::make_shared<const FunctionDefLibrary>(std::move(*def.mutable_library())),
                     options);
}

Node& add_node_def(Graph& graph, const NodeDef& def, std::vector<Output> inputs, std::vector<Node*> control_inputs) {
  if (graph.find(def.name()) != nullptr) throw invalid_argument("Duplicate node name in graph: '{}'", def.name());
  for (const Output& input : inputs) {
    if (!input) throw invalid_argument("An input of '{}' is missing", def.name());
  }
  StoredFunctions functions(nullptr, &FunctionLibrary::of(graph), nullptr);
  const tensorflow::FunctionDef* callee = functions.find(def.op());
  const SavedScope scope(graph);
  scope->control_inputs.insert(scope->control_inputs.end(), control_inputs.begin(), control_inputs.end());
  if (callee == nullptr) return add_alone(graph, functions, def, std::move(inputs));
  const NodeDef call = with_implied_types(def, callee->signature(), inputs);
  return add_alone(graph, functions, call, std::move(inputs));
}

std::vector<std::string> missing_ops(const tensorflow::GraphDef& def) {
  const StoredFunctions functions(def);
  std::vector<const NodeDef*> nodes;
  for (const NodeDef& node : def.node()) nodes.push_back(&node);
  for (const tensorflow::FunctionDef* function : functions.reached_by(nodes)) {
    for (const NodeDef& node : function->node_def()) nodes.push_back(&node);
  }
  std::set<std::string> missing;
  for (const NodeDef* node : nodes) {
    if (functions.form_of(*node) == Form::kMissing) missing.insert(node->op());
  }
  return {missing.begin(), missing.end()};
}

}  // namespace tensormill
