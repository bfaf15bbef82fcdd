// The part of exporting a MetaGraph that depends only on its graph. Any thread may call it.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace tensorflow {
class MetaGraphDef;
}  // namespace tensorflow

namespace tensormill {

struct MetaGraphOptions {
  bool clear_devices = false;
  bool strip_default_attrs = false;
};

// Writes the GraphDef with its loops as frames, the contexts of those and of its conds, the writer's version and the
// signatures of the ops. By those an older TensorFlow knows which of the attributes that it lacks are at their
// defaults.
void export_meta_graph(const Graph& graph, const MetaGraphOptions& options, tensorflow::MetaGraphDef& message);

// A serialized MetaGraphDef with no more than that. A serialized GraphDef may lack nodes that its inputs name.
std::string export_meta_graph(const Graph& graph, const MetaGraphOptions& options);
std::string export_meta_graph(std::string_view graph_def, const MetaGraphOptions& options);

}  // namespace tensormill
