// Adds stand-ins for the nodes of one stored graph that Tensormill cannot run. See graph/unsupported.h.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/import/stored_functions.h"

namespace tensormill {

class StandIns {
 public:
  StandIns(Graph& graph, const StoredGraph& stored, const StoredFunctions& functions);

  // Within the thread's scope. The functions that the node names join the graph's library, to be exported with it.
  Node& add(int id, const std::string& name, std::vector<Output> inputs, const std::set<std::string>& missing_ops,
            const std::string& cause = "");

 private:
  std::vector<DType> output_dtypes(int id) const;

  Graph& graph_;
  const StoredGraph& stored_;
  const StoredFunctions& functions_;
  std::map<StoredGraph::Edge, DType> expected_;  // By the consumers of each output that has any. Maybe kInvalid.
  std::set<const tensorflow::FunctionDef*> kept_;
};

}  // namespace tensormill
