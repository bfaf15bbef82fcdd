#include "graph/function_export.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include <algorithm>

#include "graph/export/graph_writer.h"
#include "graph/scope.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

// The names in one signature, and of its function's nodes.
class Names {
 public:
  explicit Names(const std::vector<Node*>& nodes) {
    for (const Node* node : nodes) of_nodes_.insert(node->name());
  }

  void claim(const std::vector<std::string>& names, size_t count) {
    if (!names.empty() && names.size() != count) {
      throw invalid_argument("There are {} names for {} outputs", names.size(), count);
    }
    for (const std::string& name : names) {
      if (!taken_.insert(name).second) throw invalid_argument("Cannot have duplicate output names: '{}'", name);
    }
  }

  // TensorFlow allows only lower-case letters, digits and underscores, after a letter.
  std::string after(const Node& node, bool may_be_a_node) {
    std::string stem = absl::AsciiStrToLower(node.name());
    std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    stem.erase(stem.begin(), std::ranges::find_if(stem, absl::ascii_isalpha));
    if (stem.empty()) stem = "unknown";
    std::string name = stem;
    for (int number = 0; (!may_be_a_node && of_nodes_.contains(name)) || !taken_.insert(name).second; ++number) {
      name = fmt::format("{}_{}", stem, number);
    }
    return name;
  }

 private:
  absl::flat_hash_set<std::string> of_nodes_;
  absl::flat_hash_set<std::string> taken_;
};

std::vector<Node*> all_but_inputs(const Graph& graph, const std::vector<Output>& inputs) {
  absl::flat_hash_set<const Node*> left_out;
  for (const Output& input : inputs) {
    if (input.node->output_count() != 1) {
      throw invalid_argument("Input node '{}' must have a single output, unless the body is listed",
                             input.node->name());
    }
    left_out.insert(input.node);
  }
  std::vector<Node*> nodes;
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph.node(id);
    if (enclosing_function(node.context()) == nullptr && !left_out.contains(&node)) nodes.push_back(&node);
  }
  return nodes;
}

void check_closed(const FunctionOutline& outline, const std::vector<Node*>& nodes) {
  const absl::flat_hash_set<const Node*> body(nodes.begin(), nodes.end());
  absl::flat_hash_set<Output> inputs;
  for (const Output& input : outline.inputs) {
    if (!inputs.insert(input).second) throw invalid_argument("{} appears more than once in the inputs", input.name());
    if (input.is_ref()) throw invalid_argument("Input {} is a reference, which a function cannot take", input.name());
  }
  const auto require = [&](Output value, const std::string& reader) {
    if (body.contains(value.node) || inputs.contains(value)) return;
    throw invalid_argument("{} needs {}, which is neither in the body of function '{}' nor among its inputs", reader,
                           value.name(), outline.name);
  };
  for (const Node* node : nodes) {
    for (const Output& input : node->inputs()) require(input, fmt::format("Node '{}'", node->name()));
    for (Node* control : node->control_inputs()) require({control, 0}, fmt::format("Node '{}'", node->name()));
  }
  for (const Output& output : outline.outputs) require(output, "An output");
  for (const Node* control : outline.control_outputs) {
    if (!body.contains(control)) throw invalid_argument("Control output '{}' is not in the body", control->name());
  }
}

}  // namespace

void export_function(const Graph& graph, const FunctionOutline& outline, tensorflow::FunctionDefLibrary& library) {
  const auto lock = graph.lock();
  FunctionOutline whole = outline;
  const std::vector<Node*>& nodes =
      whole.nodes.emplace(outline.nodes ? *outline.nodes : all_but_inputs(graph, outline.inputs));
  check_closed(outline, nodes);

  Names names(nodes);
  names.claim(outline.output_names, outline.outputs.size());
  names.claim(outline.control_output_names, outline.control_outputs.size());
  std::vector<std::string> input_names;
  for (const Output& input : outline.inputs) input_names.push_back(names.after(*input.node, /*may_be_a_node=*/false));
  for (size_t i = whole.output_names.size(); i < whole.outputs.size(); ++i) {
    whole.output_names.push_back(names.after(*whole.outputs[i].node, /*may_be_a_node=*/true));
  }
  for (size_t i = whole.control_output_names.size(); i < whole.control_outputs.size(); ++i) {
    whole.control_output_names.push_back(whole.control_outputs[i]->name());
  }

  library.Clear();
  tensorflow::FunctionDef function;
  GraphWriter(library, {}, outline.name + '_').write_function(whole, input_names, function);
  *library.add_function() = std::move(function);
}

}  // namespace tensormill
