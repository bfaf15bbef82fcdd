#include <algorithm>
#include <vector>

#include "runtime/planner.h"

namespace tensormill {

void order_collectives(StepGraph& graph) {
  std::vector<int> starts;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph[id].kind == Vertex::Kind::kKernel && graph[id].node->type() == "_CollectiveStart") starts.push_back(id);
  }
  if (starts.size() < 2) return;
  std::ranges::sort(starts, {}, [&](int id) { return graph[id].node->id(); });

  // A vertex waits only for a start that does not need it, so there is no cycle.
  std::vector<bool> is_needed(graph.size());
  int previous = kNoVertex;
  for (const int start : starts) {
    if (is_needed[start]) continue;
    for (std::vector<int> pending{start}; !pending.empty();) {
      const int id = pending.back();
      pending.pop_back();
      if (is_needed[id] || graph[id].is_given()) continue;
      is_needed[id] = true;
      for (const int predecessor : graph.predecessors(id)) pending.push_back(predecessor);
      if (previous != kNoVertex) graph[id].after.push_back(previous);
    }
    previous = start;
  }
}

}  // namespace tensormill
