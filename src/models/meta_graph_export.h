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

// Applies the options to its GraphDef, and records the writer's version and the signatures of the ops. By those an
// older TensorFlow knows which of the attributes that it lacks are at their defaults.
void complete_meta_graph(tensorflow::MetaGraphDef& message, const MetaGraphOptions& options);

// A serialized MetaGraphDef with no more than that, of a graph or of a serialized GraphDef.
std::string export_meta_graph(const Graph& graph, const MetaGraphOptions& options);
std::string export_meta_graph(std::string_view graph_def, const MetaGraphOptions& options);

}  // namespace tensormill
