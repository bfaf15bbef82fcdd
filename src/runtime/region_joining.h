// Stages put each vertex as early as it can go, which in a loop's body leaves a counter or a constant in a region of
// its own. Every region costs each iteration a call, so this moves whole regions into later ones.
#pragma once

#include <span>
#include <vector>

namespace tensormill {

struct StagedTask {
  static constexpr int kAlone = -1;

  int stage;
  int kind;  // Regions of one kind may be joined.
};

// Between two tasks, it leads to a later stage.
struct TaskEdge {
  int from;
  int to;
  bool may_share;
};

// For each task, the one that it becomes a part of: often itself. They still form no cycle.
std::vector<int> join_regions(std::span<const StagedTask> tasks, std::span<const TaskEdge> edges);

}  // namespace tensormill
