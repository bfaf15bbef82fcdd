// Finds the vertices of a step that must give the same results, so that only the first of them runs. The compiler does
// the like within a region, but cannot see kernels, nor anything past one.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>

#include "runtime/step_graph.h"

namespace tensormill {

// One planner's, for one graph.
class SharedVertices {
 public:
  // An earlier vertex that can stand for this one, or else this one, added. Its controls must be sorted.
  int add(StepGraph& graph, Vertex vertex);

 private:
  absl::flat_hash_map<size_t, int> by_hash_;
};

}  // namespace tensormill
