// A file that holds a GraphDef or a MetaGraphDef, binary or text, when its name does not say which. Nothing here runs
// an op or needs one to exist. Any thread may call these.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/meta_graph.h"

namespace tensormill {

struct GraphFile {
  MetaGraph meta_graph;
  bool is_bare;  // The file is a GraphDef, which is then all that the MetaGraph has.
};

// Throws kDataLoss if it is neither, or has no nodes.
GraphFile read_graph_file(const std::string& path);

// The text form of a serialized GraphDef.
std::string graph_def_text(std::string_view serialized);

// The ops that Tensormill lacks among those that `fetches` need, given `feeds`. Sorted.
std::vector<std::string> missing_ops_for_step(const MetaGraph& meta_graph, const std::vector<std::string>& feeds,
                                              const std::vector<std::string>& fetches);

}  // namespace tensormill
