#include "graph/graph_def.h"

#include "formats/messages.h"
#include "graph/export/graph_writer.h"
#include "graph/function_library.h"
#include "graph/scope.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

constexpr int kFirstVersionWithFunctions = 12;

std::string serialize(const Message& message) {
  if (const size_t bytes = message.ByteSizeLong(); bytes > kMaxMessageBytes) {
    throw invalid_argument("The graph takes {} bytes, over the 2 GB that a GraphDef can hold. Feed its large constants",
                           bytes);
  }
  return serialize_message(message, MessageForm::kBinary);
}

void copy_added(const FunctionLibrary& library, tensorflow::FunctionDefLibrary& proto) {
  for (const tensorflow::FunctionDef* function : library.added()) {
    *proto.add_function() = *function;
    const std::string& name = function->signature().name();
    if (const std::string gradient = library.gradient_of(name); !gradient.empty()) {
      tensorflow::GradientDef& entry = *proto.add_gradient();
      entry.set_function_name(name);
      entry.set_gradient_func(gradient);
    }
  }
}

}  // namespace

void export_graph_def(const Graph& graph, tensorflow::GraphDef& def, const ExportOptions& options) {
  const auto lock = graph.lock();
  def.Clear();
  tensorflow::FunctionDefLibrary library;
  copy_added(FunctionLibrary::of(graph), library);
  GraphWriter writer(library, options);
  const Destination to{[&] { return def.add_node(); }};
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (enclosing_function(node.context()) == nullptr) writer.write(node, to);
  }
  def.mutable_versions()->set_producer(kGraphDefVersion);
  if (library.function_size() > 0) {
    def.mutable_versions()->set_min_consumer(kFirstVersionWithFunctions);
    *def.mutable_library() = std::move(library);
  }
}

std::string export_graph_def(const Graph& graph, bool add_shapes) {
  tensorflow::GraphDef proto;
  export_graph_def(graph, proto, {.add_shapes = add_shapes});
  return serialize(proto);
}

std::string export_node_def(const Node& node) {
  const auto lock = node.graph().lock();
  tensorflow::FunctionDefLibrary library;
  tensorflow::NodeDef proto;
  GraphWriter(library, {}).write_plainly(node, {[&] { return &proto; }});
  return serialize(proto);
}

void export_attr(const Attr& attr, tensorflow::AttrValue& proto) {
  tensorflow::FunctionDefLibrary library;
  GraphWriter(library, {}).write_attr(attr, proto);
}

}  // namespace tensormill
