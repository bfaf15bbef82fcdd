// The branches and loops of a stored graph, as TensorFlow must be told them to build right gradients.
#pragma once

#include <deque>
#include <vector>

#include "graph/import/stored_graph.h"

namespace tensormill {

// The whole graph, one side of a cond, or a loop.
struct StoredContext {
  StoredContext* parent = nullptr;
  int depth = 0;
  std::vector<int> nodes;  // Those directly in it. An entrance and an Exit count as inside.
  std::vector<const StoredContext*> nested;

  int frame = StoredGraph::kNone;  // Of a loop.
  std::vector<int> exits;

  int gate = StoredGraph::kNone;  // Of a branch: a Switch of its cond, the same for both sides.
  bool side = false;
};

// The first is the whole graph. What would mislead TensorFlow cannot be reached from it.
std::deque<StoredContext> find_contexts(const StoredGraph& stored);

}  // namespace tensormill
