#pragma once

#include <map>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace tensormill {

// Adds the nodes of a serialized GraphDef within the thread's scope, and gives those outside loops by their stored
// names. `replacements` stand in for the stored tensors that they name.
//
// Each cycle of Enter, Merge, Switch, NextIteration and Exit becomes one While, which can be differentiated like any
// other. Ops that Tensormill lacks are all named in one error, before anything is added.
std::map<std::string, Node*> import_graph_def(Graph& graph, std::string_view serialized,
                                              const std::map<std::string, Output>& replacements = {});

}  // namespace tensormill
