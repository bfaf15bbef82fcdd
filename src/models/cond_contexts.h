// The collection `cond_context`, by which TensorFlow knows the branch that each node is in. It cannot differentiate a
// cond without that. Tensormill never reads it, since importing finds the branches from the nodes.
#pragma once

#include "graph/graph.h"

namespace tensorflow {
class MetaGraphDef;
}  // namespace tensorflow

namespace tensormill {

// Describes the branches outside loops. The message has the graph's nodes, and gains a pivot for each branch that lacks
// one. The caller has held the graph's lock since it wrote those nodes.
void add_cond_contexts(const Graph& graph, tensorflow::MetaGraphDef& message);

}  // namespace tensormill
