#include "graph/function_builder.h"

#include <map>

#include "graph/control_flow_blocks.h"
#include "graph/op_def.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

class FunctionBlock final : public Block {
 public:
  FunctionBlock(Graph& graph, const std::string& name)
      : Block(graph, graph.scope().context), prefix_(nested_prefix(graph, name)) {
    function.name = graph.unique_name(prefix_ + "function");
  }

  bool is_function() const override { return true; }
  const std::string& prefix() const { return prefix_; }

  // Adds a node whose inputs stay as they are.
  Node& add(NodeSpec spec, const std::string& name) {
    spec.name = graph().unique_name(prefix_ + name);
    spec.context = this;
    return graph().add_node(std::move(spec));
  }

  Output add_argument(DType dtype, const Shape& shape) {
    const Attrs attrs{{"T", dtype}, {"index", int64_t{std::ssize(function.arguments)}}, {"shape", shape}};
    Node& node = add({.op = &OpRegistry::global().find("_Arg"), .attrs = attrs}, "arg");
    return function.arguments.emplace_back(node.output(0));
  }

  Function function;
  std::vector<Output> captured;

 private:
  Output enter(Output outer) override {
    Output origin = outer;
    while (const Output further = tensormill::outer_value(origin)) origin = further;
    if (origin.is_ref() && origin.node->op().role() == Role::kVariable) return share_variable(*origin.node);
    captured.push_back(outer);
    return add_argument(outer.dtype(), outer.shape());
  }

  // Nodes of one shared name are one variable.
  Output share_variable(const Node& variable) {
    NodeSpec spec{.op = &variable.op(), .attrs = variable.attrs(), .device = variable.device()};
    if (variable.attr<std::string>("shared_name").empty()) spec.attrs.insert_or_assign("shared_name", variable.name());
    return add(std::move(spec), variable.name()).output(0);
  }

  std::string prefix_;
};

std::map<int, Node*> ancestors_by_id(Node& root) {
  std::map<int, Node*> found;
  for (std::vector<Node*> pending{&root}; !pending.empty();) {
    Node* const node = pending.back();
    pending.pop_back();
    if (!found.emplace(node->id(), node).second) continue;
    for (const Output& input : node->inputs()) pending.push_back(input.node);
    pending.insert(pending.end(), node->control_inputs().begin(), node->control_inputs().end());
  }
  return found;
}

}  // namespace

Closure build_function(Graph& graph, const std::string& name, std::span<const DType> dtypes,
                       std::span<const Shape> shapes, const FunctionBody& body) {
  if (dtypes.size() != shapes.size()) throw invalid_argument("A function needs a shape for each argument");
  auto& block = graph.own<FunctionBlock>(graph, name);
  const ContextScope scope(graph, &block);
  scope->prefix = block.prefix();
  std::vector<Output> arguments;
  for (size_t i = 0; i < dtypes.size(); ++i) arguments.push_back(block.add_argument(dtypes[i], shapes[i]));

  const int first = graph.size();
  for (const Output& result : body(arguments)) block.function.results.push_back(block.capture(result));
  for (int id = first; id < graph.size(); ++id) {
    Node& node = graph.node(id);
    const bool has_effect = node.op().is_stateful() || writes_variables(node);
    if (has_effect && enclosing_function(node.context()) == &block) block.function.targets.push_back(&node);
  }
  return {&block.function, block.captured};
}

const Function& copy_as_function(Output value, const std::string& name,
                                 const std::function<bool(const Node&)>& may_copy) {
  auto& block = value.graph().own<FunctionBlock>(value.graph(), name);
  std::map<int, Node*> copies = ancestors_by_id(*value.node);
  // An input is older than its consumer, but for those that a loop gains when it is differentiated.
  const auto copy_of = [&](const Node& node) {
    Node* const copy = copies.at(node.id());
    if (copy == &node) throw unimplemented("Cannot copy a loop that has been differentiated");
    return copy;
  };
  for (auto& [id, node] : copies) {
    if (!may_copy(*node)) throw invalid_argument("It depends on '{}' ({})", node->name(), node->type());
    NodeSpec spec = node->spec();
    for (Output& input : spec.inputs) input.node = copy_of(*input.node);
    for (Node*& control : spec.control_inputs) control = copy_of(*control);
    Node& copy = block.add(std::move(spec), node->name());
    copy.set_source(node->source());
    node = &copy;
  }
  block.function.results = {copy_of(*value.node)->output(value.index)};
  return block.function;
}

}  // namespace tensormill
