// Builds the nodes of a StoredGraph within the thread's scope, whose control dependencies its sources wait for.
//
// Each stored loop becomes a WhileLoop. Switches and Merges stay as they are, but the nodes between them are put in the
// branches of a Fork, which is what gradients follow.
#pragma once

#include <span>

#include "graph/import/node_builder.h"

namespace tensormill {

// Every node of a GraphDef, under its stored name. One that Tensormill cannot run gets a stand-in.
ImportedGraph import_nodes(NodeBuilder& builder, const StoredGraph& stored);

// The nodes that a function's results and effects need.
Inlined inline_function(NodeBuilder& builder, const StoredFunction& function, std::span<const Output> arguments);

}  // namespace tensormill
