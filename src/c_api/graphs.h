// TF_Graph, and the nodes and outputs that the caller's pointers stand for. A TF_Operation* is a Node*.
#pragma once

#include <memory>
#include <vector>

#include "c_api/border.h"
#include "graph/graph.h"

// Sessions share it with the caller, whose pointer stays good for as long as any of them has it.
struct TF_Graph : tensormill::Graph, std::enable_shared_from_this<TF_Graph> {
  std::shared_ptr<TF_Graph> callers_share;  // Until TF_DeleteGraph.
};

namespace tensormill::c_api {

inline TF_Operation* to_c(Node* node) { return reinterpret_cast<TF_Operation*>(node); }
inline TF_Output to_c(Output output) { return {to_c(output.node), output.index}; }

// These throw for a null operation, an output that it lacks, or one of another graph than that given.
Node& node_of(const TF_Operation* op);
Node& node_of(const Graph& graph, const TF_Operation* op);
Output output_of(TF_Output output);
Output output_of(const Graph& graph, TF_Output output);
std::vector<Node*> nodes_of(const Graph& graph, const TF_Operation* const* ops, int count, const char* what);
std::vector<Output> outputs_of(const Graph& graph, const TF_Output* outputs, int count, const char* what);

}  // namespace tensormill::c_api
