#include "graph/graph_def.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <limits>

#include "formats/tensor_proto.h"
#include "graph/op_def.h"
#include "graph/scope.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::AttrValue;
using tensorflow::FunctionDef;
using tensorflow::NodeDef;

constexpr int kFirstVersionWithFunctions = 12;

tensorflow::DataType data_type(DType dtype) { return static_cast<tensorflow::DataType>(dtype); }

std::string serialize(const google::protobuf::MessageLite& message) {
  if (const size_t bytes = message.ByteSizeLong(); bytes > std::numeric_limits<int32_t>::max()) {
    throw invalid_argument("The graph takes {} bytes, over the 2 GB that a GraphDef can hold. Feed its large constants",
                           bytes);
  }
  std::string serialized;
  {
    google::protobuf::io::StringOutputStream stream(&serialized);
    google::protobuf::io::CodedOutputStream coder(&stream);
    coder.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&coder);
  }
  return serialized;
}

// Outside functions, an input is "node" or "node:1".
std::string graph_spelling(Output output) { return output.index == 0 ? output.node->name() : output.name(); }

// Inside them, it is "node:argument:1", with the op's name for that output and a position within it.
std::string function_spelling(Output output) {
  const Node& node = *output.node;
  int64_t position = output.index;
  for (const ArgDef& arg : node.op().outputs()) {
    int64_t count = 1;
    if (!arg.number_attr.empty()) {
      count = node.attr<int64_t>(arg.number_attr);
    } else if (!arg.type_attr.empty() && node.attr(arg.type_attr).kind() == Attr::Kind::kTypes) {
      count = std::ssize(node.attr<std::vector<DType>>(arg.type_attr));
    }
    if (position < count) return fmt::format("{}:{}:{}", node.name(), arg.name, position);
    position -= count;
  }
  throw internal_error("{} is not an output of its op", output.name());
}

// The nodes that a function's results and targets need, but for its arguments, in the order of their creation.
std::vector<const Node*> body_of(const Function& function) {
  absl::flat_hash_set<const Node*> seen;
  for (const Output argument : function.arguments) seen.insert(argument.node);
  std::vector<const Node*> nodes;
  const auto visit = [&](const std::vector<Output>& outputs, const std::vector<Node*>& targets) {
    for (const Output output : outputs) {
      if (seen.insert(output.node).second) nodes.push_back(output.node);
    }
    for (const Node* target : targets) {
      if (seen.insert(target).second) nodes.push_back(target);
    }
  };
  visit(function.results, function.targets);
  for (size_t i = 0; i < nodes.size(); ++i) visit(nodes[i]->inputs(), nodes[i]->control_inputs());
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

class Exporter {
 public:
  explicit Exporter(bool add_shapes) : add_shapes_(add_shapes) {}

  void write_graph(const Graph& graph, tensorflow::GraphDef& proto) {
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph.node(id);
      if (enclosing_function(node.context()) == nullptr) write_node(node, graph_spelling, *proto.add_node());
    }
    proto.mutable_versions()->set_producer(kGraphDefVersion);
    if (library_.function_size() > 0) {
      proto.mutable_versions()->set_min_consumer(kFirstVersionWithFunctions);
      *proto.mutable_library() = std::move(library_);
    }
  }

  void write_node(const Node& node, const std::function<std::string(Output)>& spell, NodeDef& proto) try {
    proto.set_name(node.name());
    // TensorFlow's functions take a variable's value, never the variable.
    const bool in_function = enclosing_function(node.context()) != nullptr;
    proto.set_op(in_function && node.type() == "RefSwitch" ? "Switch" : node.type());
    if (const std::string_view prefix = "_TensorList"; node.type().starts_with(prefix)) {
      // TensorFlow's ZerosLike and AddN take lists too.
      proto.set_op(node.type().substr(prefix.size()));
      write_attr(DType::kVariant, (*proto.mutable_attr())["T"]);
    }
    proto.set_device(node.device());
    for (const Output input : node.inputs()) proto.add_input(spell(input));
    for (const Node* control : node.control_inputs()) {
      // A function's arguments are no nodes in its message, and are there from the start.
      if (control->type() != "_Arg" && control->type() != "_RefArg") proto.add_input('^' + control->name());
    }
    for (const auto& [name, attr] : node.attrs()) write_any_attr(attr, (*proto.mutable_attr())[name]);
    if (add_shapes_ && node.output_count() > 0) {
      std::vector<Shape> shapes;
      for (const Output output : node.graph().node(node.id()).outputs()) shapes.push_back(output.shape());
      write_attr(shapes, (*proto.mutable_attr())["_output_shapes"]);
    }
  } catch (const Error& error) {
    throw node.blame(error);
  }

  void write_any_attr(const Attr& attr, AttrValue& proto) {
    std::visit([&](const auto& value) { write_attr(value, proto); }, attr.variant());
  }

 private:
  static void write_attr(int64_t value, AttrValue& proto) { proto.set_i(value); }
  static void write_attr(float value, AttrValue& proto) { proto.set_f(value); }
  static void write_attr(bool value, AttrValue& proto) { proto.set_b(value); }
  static void write_attr(const std::string& value, AttrValue& proto) { proto.set_s(value); }
  static void write_attr(DType value, AttrValue& proto) { proto.set_type(data_type(value)); }
  static void write_attr(const Shape& value, AttrValue& proto) { to_proto(value, *proto.mutable_shape()); }
  static void write_attr(const Tensor& value, AttrValue& proto) { to_proto(value, *proto.mutable_tensor()); }
  void write_attr(const Function* value, AttrValue& proto) { proto.mutable_func()->set_name(add_function(*value)); }

  static void write_element(int64_t value, AttrValue::ListValue& list) { list.add_i(value); }
  static void write_element(float value, AttrValue::ListValue& list) { list.add_f(value); }
  static void write_element(const std::string& value, AttrValue::ListValue& list) { list.add_s(value); }
  static void write_element(DType value, AttrValue::ListValue& list) { list.add_type(data_type(value)); }
  static void write_element(const Shape& value, AttrValue::ListValue& list) { to_proto(value, *list.add_shape()); }

  static void write_attr(const std::ranges::range auto& values, AttrValue& proto) {
    AttrValue::ListValue& list = *proto.mutable_list();
    for (const auto& value : values) write_element(value, list);
  }

  // Adds a function to the library unless it is there, and returns its name there.
  std::string add_function(const Function& function) {
    if (const auto found = function_names_.find(&function); found != function_names_.end()) return found->second;

    std::string name = function.name;
    std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    name += fmt::format("_{}", function_names_.size());
    function_names_.emplace(&function, name);

    FunctionDef proto;
    proto.mutable_signature()->set_name(name);
    write_function(function, proto);
    *library_.add_function() = std::move(proto);  // After those that it calls.
    return name;
  }

  void write_function(const Function& function, FunctionDef& proto) {
    tensorflow::OpDef& signature = *proto.mutable_signature();
    const auto declare = [](std::string name, Output output, tensorflow::OpDef::ArgDef& arg) {
      arg.set_name(name);
      arg.set_type(data_type(output.dtype()));
      return name;
    };

    absl::flat_hash_map<Output, std::string> arguments;
    for (const Output argument : function.arguments) {
      const std::string name = fmt::format("argument_{}", signature.input_arg_size());
      arguments[argument] = declare(name, argument, *signature.add_input_arg());
    }
    const auto spell = [&](Output output) {
      return arguments.contains(output) ? arguments.at(output) : function_spelling(output);
    };

    for (const Node* node : body_of(function)) {
      write_node(*node, spell, *proto.add_node_def());
      if (node->op().is_stateful()) signature.set_is_stateful(true);
    }
    for (const Output result : function.results) {
      const std::string name = fmt::format("result_{}", signature.output_arg_size());
      (*proto.mutable_ret())[declare(name, result, *signature.add_output_arg())] = spell(result);
    }
    for (const Node* target : function.targets) {
      signature.add_control_output(target->name());
      (*proto.mutable_control_ret())[target->name()] = target->name();
    }
  }

  bool add_shapes_;
  tensorflow::FunctionDefLibrary library_;
  absl::flat_hash_map<const Function*, std::string> function_names_;
};

}  // namespace

void export_graph_def(const Graph& graph, tensorflow::GraphDef& def, bool add_shapes) {
  const auto lock = graph.lock();
  def.Clear();
  Exporter(add_shapes).write_graph(graph, def);
}

std::string export_graph_def(const Graph& graph, bool add_shapes) {
  tensorflow::GraphDef proto;
  export_graph_def(graph, proto, add_shapes);
  return serialize(proto);
}

std::string export_node_def(const Node& node) {
  const auto lock = node.graph().lock();
  NodeDef proto;
  Exporter(/*add_shapes=*/false).write_node(node, graph_spelling, proto);
  return serialize(proto);
}

void export_attr(const Attr& attr, AttrValue& proto) { Exporter(/*add_shapes=*/false).write_any_attr(attr, proto); }

}  // namespace tensormill
