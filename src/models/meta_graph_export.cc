#include "models/meta_graph_export.h"

#include <map>

#include "formats/messages.h"
#include "graph/export/stored_loops.h"
#include "graph/graph_def.h"
#include "graph/import/node_def.h"
#include "graph/op_def.h"
#include "graph/op_list.h"
#include "models/flow_contexts.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

constexpr const char* kTensorFlowVersion = "1.15.5";  // The one whose API and graphs these are.

void strip_default_attrs(const tensorflow::OpDef& op, tensorflow::NodeDef& node) {
  for (const auto& attr : op.attr()) {
    const auto found = node.attr().find(attr.name());
    if (attr.has_default_value() && found != node.attr().end() &&
        found->second.SerializeAsString() == attr.default_value().SerializeAsString()) {
      node.mutable_attr()->erase(attr.name());
    }
  }
}

// The two ops are the same for these types, and TensorFlow 1.14 has a gradient only for the older one.
void use_older_add(tensorflow::NodeDef& node) {
  const tensorflow::AttrValue* type = node.op() == "AddV2" ? stored_attr(node, "T") : nullptr;
  if (type != nullptr && (kFloatTypes | kComplexTypes).contains(dtype_if_known(type->type()))) node.set_op("Add");
}

void complete_meta_graph(tensorflow::MetaGraphDef& message, const MetaGraphOptions& options) {
  add_flow_contexts(message);
  std::map<std::string, tensorflow::OpDef> ops;
  const auto complete = [&](tensorflow::NodeDef& node, bool strip) {
    if (options.clear_devices) node.clear_device();
    use_older_add(node);
    const OpDef* op = OpRegistry::global().find_or_null(node.op());
    if (op == nullptr) return;
    const auto [entry, is_new] = ops.try_emplace(node.op());
    if (is_new) to_proto(*op, entry->second);
    if (strip) strip_default_attrs(entry->second, node);
  };
  tensorflow::GraphDef& graph = *message.mutable_graph_def();
  for (tensorflow::NodeDef& node : *graph.mutable_node()) complete(node, options.strip_default_attrs);
  // Within functions, TensorFlow 1 does not consult the signatures, and refuses any attribute that it lacks.
  for (int i = 0; i < graph.library().function_size(); ++i) {
    for (tensorflow::NodeDef& node : *graph.mutable_library()->mutable_function(i)->mutable_node_def())
      complete(node, true);
  }

  auto& info = *message.mutable_meta_info_def();
  info.set_tensorflow_version(kTensorFlowVersion);
  info.set_tensorflow_git_version("tensormill");
  info.set_stripped_default_attrs(options.strip_default_attrs);
  for (auto& [name, op] : ops) *info.mutable_stripped_op_list()->add_op() = std::move(op);
}

}  // namespace

void export_meta_graph(const Graph& graph, const MetaGraphOptions& options, tensorflow::MetaGraphDef& message) {
  export_graph_def(graph, *message.mutable_graph_def(), {.add_shapes = true, .loops_as_frames = true});
  complete_meta_graph(message, options);
}

std::string export_meta_graph(const Graph& graph, const MetaGraphOptions& options) {
  tensorflow::MetaGraphDef message;
  export_meta_graph(graph, options, message);
  return serialize_message(message, MessageForm::kBinary);
}

std::string export_meta_graph(std::string_view graph_def, const MetaGraphOptions& options) {
  tensorflow::MetaGraphDef message;
  parse_message(graph_def, MessageForm::kBinary, "The graph", *message.mutable_graph_def());
  rewrite_loops_as_frames(*message.mutable_graph_def());
  complete_meta_graph(message, options);
  return serialize_message(message, MessageForm::kBinary);
}

}  // namespace tensormill
