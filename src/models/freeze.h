// Cuts a GraphDef down to what some nodes need, and turns its variables into constants. These take and give serialized
// GraphDefs, such as those of export_graph_def. Any thread may call them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "runtime/session.h"

namespace tensormill {

// The named nodes, with the nodes and functions that they need, in their stored order.
std::string extract_sub_graph(std::string_view graph_def, const std::vector<std::string>& nodes);

// Which variables to freeze, by the names of their nodes.
struct FreezeOptions {
  std::optional<std::set<std::string>> only;
  std::set<std::string> except;
};

// The sub-graph of `nodes`, with each variable replaced by the value that its namesake in `graph` has in `session`.
//
// It throws if those nodes always write to a frozen variable. A write within a branch, as for the moving averages of
// batch normalization, becomes a node that fails if that branch is taken.
std::string convert_variables_to_constants(Session& session, Graph& graph, std::string_view graph_def,
                                           const std::vector<std::string>& nodes, const FreezeOptions& options = {});

}  // namespace tensormill
