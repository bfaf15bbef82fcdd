// Stand-ins for stored nodes that Tensormill cannot run. They can be fed and exported, and fail a step that needs them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tensormill {

struct Unsupported {
  std::string stored;  // A serialized NodeDef with its op and attributes.
  std::vector<DType> output_dtypes;

  // Why: the ops that it needs and Tensormill lacks, or else in words.
  std::vector<std::string> missing_ops;
  std::string cause;
};

// Adds one with the thread's device, control dependencies and context. It has the stored type if no op has that name.
Node& add_unsupported(Graph& graph, const std::string& type, const std::string& name, std::vector<Output> inputs,
                      Unsupported what);

bool is_unsupported(const Node& node);
const std::string& stored_form(const Node& unsupported);

// Whether there is any to look for.
bool has_unsupported_nodes(const Graph& graph);

// Throws if any of the nodes is one. The error names all the missing ops.
void require_supported(std::span<Node* const> nodes);

}  // namespace tensormill
