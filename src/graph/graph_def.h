// Exports a graph in the form that TensorFlow imports and TensorBoard draws. Any thread may call it.
#pragma once

#include <string>

#include "graph/graph.h"

namespace tensorflow {
class AttrValue;
class GraphDef;
}  // namespace tensorflow

namespace tensormill {

// The GraphDef version that Tensormill writes: that of TensorFlow 1.15. Importers give some ops an older meaning if it
// is low.
inline constexpr int kGraphDefVersion = 134;

// A serialized GraphDef, whose library holds the functions that its nodes run. Equal graphs give equal bytes.
// `add_shapes` gives each node the attribute "_output_shapes". Throws if it would be over protobuf's limit of 2 GB.
std::string export_graph_def(const Graph& graph, bool add_shapes = false);

struct ExportOptions {
  bool add_shapes = false;

  // Whether each loop outside functions is a cycle, which TensorFlow 1 can differentiate, even if it could be a While.
  bool loops_as_frames = false;
};

// The same as a message, which replaces `def`.
void export_graph_def(const Graph& graph, tensorflow::GraphDef& def, const ExportOptions& options = {});

// A serialized NodeDef, with its inputs spelled as they are outside functions.
std::string export_node_def(const Node& node);

// Fills an empty message.
void export_attr(const Attr& attr, tensorflow::AttrValue& proto);

}  // namespace tensormill
