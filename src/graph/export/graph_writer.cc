#include "graph/export/graph_writer.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <ranges>

#include "formats/tensor_proto.h"
#include "graph/op_def.h"
#include "graph/op_history.h"
#include "graph/unsupported.h"
#include "graph/variables.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::AttrValue;
using tensorflow::FunctionDef;
using tensorflow::NodeDef;

tensorflow::DataType data_type(DType dtype) { return static_cast<tensorflow::DataType>(dtype); }

void write_element(int64_t value, AttrValue::ListValue& list) { list.add_i(value); }
void write_element(float value, AttrValue::ListValue& list) { list.add_f(value); }
void write_element(const std::string& value, AttrValue::ListValue& list) { list.add_s(value); }
void write_element(DType value, AttrValue::ListValue& list) { list.add_type(data_type(value)); }
void write_element(const Shape& value, AttrValue::ListValue& list) { to_proto(value, *list.add_shape()); }

struct ValueWriter {
  void operator()(int64_t value) const { proto.set_i(value); }
  void operator()(float value) const { proto.set_f(value); }
  void operator()(bool value) const { proto.set_b(value); }
  void operator()(const std::string& value) const { proto.set_s(value); }
  void operator()(DType value) const { proto.set_type(data_type(value)); }
  void operator()(const Shape& value) const { to_proto(value, *proto.mutable_shape()); }
  void operator()(const Tensor& value) const { to_proto(value, *proto.mutable_tensor()); }
  void operator()(const Function* value) const { proto.mutable_func()->set_name(add_function(*value)); }
  void operator()(const std::ranges::range auto& values) const {
    AttrValue::ListValue& list = *proto.mutable_list();
    for (const auto& value : values) write_element(value, list);
  }

  AttrValue& proto;
  std::function<std::string(const Function&)> add_function;
};

bool is_argument(const Node& node) { return node.type() == "_Arg" || node.type() == "_RefArg"; }

// TensorFlow's functions take a variable's value, never the variable.
bool is_passed_by_value(Output reference, const Destination& to) {
  while (!to.arguments.contains(reference) && reference.node->type() == "RefSwitch") {
    reference = reference.node->input(0);
  }
  return to.arguments.contains(reference);
}

}  // namespace

std::string Destination::spell(const std::string& node, int index, const std::string& port, int position) const {
  if (is_function) return fmt::format("{}:{}:{}", node, port, position);
  return index == 0 ? node : fmt::format("{}:{}", node, index);
}

std::vector<Node*> body_of(const Function& function) {
  absl::flat_hash_set<const Node*> seen;
  for (const Output argument : function.arguments) seen.insert(argument.node);
  std::vector<Node*> nodes;
  const auto visit = [&](const std::vector<Output>& outputs, const std::vector<Node*>& targets) {
    for (const Output output : outputs) {
      if (seen.insert(output.node).second) nodes.push_back(output.node);
    }
    for (Node* target : targets) {
      if (seen.insert(target).second) nodes.push_back(target);
    }
  };
  visit(function.results, function.targets);
  for (size_t i = 0; i < nodes.size(); ++i) visit(nodes[i]->inputs(), nodes[i]->control_inputs());
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

GraphWriter::GraphWriter(tensorflow::FunctionDefLibrary& library, ExportOptions options, std::string function_prefix)
    : library_(library), options_(options), function_prefix_(std::move(function_prefix)) {
  for (const FunctionDef& function : library.function()) taken_names_.insert(function.signature().name());
}

std::string GraphWriter::spell(Output output, const Destination& to) {
  if (const auto argument = to.arguments.find(output); argument != to.arguments.end()) return argument->second;
  const Node& node = *output.node;
  if (const std::string exit = is_frame(node, to) ? exit_name(node, output.index) : ""; !exit.empty()) {
    return to.spell(exit);
  }
  if (shared_switches_.contains(&node)) return to.spell(node.name());
  if (!to.is_function) return to.spell(node.name(), output.index);
  if (is_unsupported(node)) {
    throw node.blame(unimplemented("A function cannot be written with a node that Tensormill cannot run"));
  }
  int64_t position = output.index;
  for (const ArgDef& arg : node.op().outputs()) {
    int64_t count = 1;
    if (!arg.number_attr.empty()) {
      count = node.attr<int64_t>(arg.number_attr);
    } else if (!arg.type_attr.empty() && node.attr(arg.type_attr).kind() == Attr::Kind::kTypes) {
      count = std::ssize(node.attr<std::vector<DType>>(arg.type_attr));
    }
    if (position < count) return to.spell(node.name(), output.index, arg.name, static_cast<int>(position));
    position -= count;
  }
  throw internal_error("{} is not an output of its op", output.name());
}

void GraphWriter::write_inputs(std::span<const Output> inputs, std::span<Node* const> controls, const Destination& to,
                               const Node* pivot, NodeDef& proto) {
  for (const Output input : inputs) proto.add_input(spell(input, to));
  for (Node* control : controls) {
    // A function's arguments are no nodes in its message, and are there from the start.
    if (!is_argument(*control) && !to.arguments.contains({control, 0})) proto.add_input('^' + control->name());
  }
  // An invariant is there even in the iteration that only leaves the frame.
  const auto is_invariant = [&](Output input) { return invariants_.contains(input.node); };
  if (pivot != nullptr && std::ranges::all_of(inputs, is_invariant)) proto.add_input('^' + pivot->name());
}

void GraphWriter::write(const Node& node, const Destination& to, const Node* pivot) {
  is_frame(node, to) ? write_frame(node, to, pivot) : write_plainly(node, to, pivot);
}

void GraphWriter::write_plainly(const Node& node, const Destination& to, const Node* pivot) try {
  NodeDef& proto = *to.add_node();
  if (is_unsupported(node)) {
    proto.ParseFromString(stored_form(node));
  } else {
    proto.set_op(node.type() == "RefSwitch" && is_passed_by_value(node.input(0), to) ? "Switch" : node.type());
    for (const auto& [name, attr] : node.attrs()) {
      if (!is_later_default(node, name)) write_attr(attr, (*proto.mutable_attr())[name]);
    }
  }
  if (const std::string_view prefix = "_TensorList"; node.type().starts_with(prefix) && !is_unsupported(node)) {
    // TensorFlow's ZerosLike and AddN take lists too.
    proto.set_op(node.type().substr(prefix.size()));
    write_attr(DType::kVariant, (*proto.mutable_attr())["T"]);
  }
  proto.set_name(node.name());
  proto.set_device(node.device());
  write_inputs(node.inputs(), node.control_inputs(), to, pivot, proto);
  if (options_.add_shapes && node.output_count() > 0 && !is_unsupported(node)) {
    std::vector<Shape> shapes;
    for (const Output output : node.graph().node(node.id()).outputs()) shapes.push_back(output.shape());
    write_attr(shapes, (*proto.mutable_attr())["_output_shapes"]);
  }
} catch (const Error& error) {
  throw node.blame(error);
}

void GraphWriter::write_attr(const Attr& attr, AttrValue& proto) {
  std::visit(ValueWriter{proto, [&](const Function& function) { return add_function(function); }}, attr.variant());
}

// Adds a function to the library unless it is there, and returns its name there.
std::string GraphWriter::add_function(const Function& function) {
  if (const auto found = function_names_.find(&function); found != function_names_.end()) return found->second;

  std::string stem = function_prefix_ + function.name;
  std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  FunctionOutline outline{.nodes = body_of(function), .inputs = function.arguments, .outputs = function.results};
  for (size_t number = function_names_.size(); outline.name.empty(); ++number) {
    if (const auto [name, is_free] = taken_names_.insert(fmt::format("{}_{}", stem, number)); is_free)
      outline.name = *name;
  }
  function_names_.emplace(&function, outline.name);

  std::vector<std::string> input_names;
  for (size_t i = 0; i < outline.inputs.size(); ++i) input_names.push_back(fmt::format("argument_{}", i));
  for (size_t i = 0; i < outline.outputs.size(); ++i) outline.output_names.push_back(fmt::format("result_{}", i));
  for (Node* target : function.targets) {
    outline.control_outputs.push_back(target);
    outline.control_output_names.push_back(target->name());
  }
  FunctionDef proto;
  write_function(outline, input_names, proto);
  *library_.add_function() = std::move(proto);  // After those that it calls.
  return outline.name;
}

void GraphWriter::write_function(const FunctionOutline& outline, std::span<const std::string> input_names,
                                 FunctionDef& proto) {
  tensorflow::OpDef& signature = *proto.mutable_signature();
  signature.set_name(outline.name);
  signature.set_description(outline.description);
  const auto declare = [](const std::string& name, Output output, tensorflow::OpDef::ArgDef& arg) {
    arg.set_name(name);
    arg.set_type(data_type(output.dtype()));
  };

  Destination to{[&] { return proto.add_node_def(); }, /*is_function=*/true};
  for (size_t i = 0; i < outline.inputs.size(); ++i) {
    declare(input_names[i], outline.inputs[i], *signature.add_input_arg());
    to.arguments[outline.inputs[i]] = input_names[i];
  }
  for (const Node* node : outline.nodes.value_or(std::vector<Node*>())) {
    write(*node, to);
    const Role role = node->op().role();
    if (node->op().is_stateful() || role == Role::kVariable || role == Role::kRead || writes_variables(*node)) {
      signature.set_is_stateful(true);
    }
  }
  for (size_t i = 0; i < outline.outputs.size(); ++i) {
    declare(outline.output_names[i], outline.outputs[i], *signature.add_output_arg());
    (*proto.mutable_ret())[outline.output_names[i]] = spell(outline.outputs[i], to);
  }
  for (size_t i = 0; i < outline.control_outputs.size(); ++i) {
    const std::string& name = outline.control_output_names[i];
    if (proto.mutable_control_ret()->insert({name, outline.control_outputs[i]->name()}).second) {
      signature.add_control_output(name);
    }
  }
}

}  // namespace tensormill
