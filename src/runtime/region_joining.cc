#include "runtime/region_joining.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

namespace tensormill {

// From the last task to the first, each goes as late as its successors allow. A region goes to the latest region of its
// kind that is within reach, or else stays.
std::vector<int> join_regions(std::span<const StagedTask> tasks, std::span<const TaskEdge> edges) {
  std::vector<std::vector<TaskEdge>> arrivals(tasks.size());
  for (const TaskEdge& edge : edges) {
    if (edge.from != edge.to) arrivals[edge.to].push_back(edge);
  }
  std::vector<int> hosts(tasks.size());
  std::iota(hosts.begin(), hosts.end(), 0);
  std::vector<int> order = hosts;
  std::ranges::sort(order, std::greater(), [&](int task) { return std::pair(tasks[task].stage, task); });

  std::vector<int> latest(tasks.size(), std::numeric_limits<int>::max());
  std::map<std::pair<int, int>, int, std::greater<>> regions;  // By kind and stage.
  for (const int task : order) {
    const auto [earliest, kind] = tasks[task];
    int stage = latest[task];
    if (kind != StagedTask::kAlone) {
      regions.try_emplace({kind, earliest}, task);
      const auto host = regions.lower_bound({kind, stage});
      stage = host->first.second;
      hosts[task] = host->second;
      if (hosts[task] != task) regions.erase({kind, earliest});
    }
    for (const TaskEdge& edge : arrivals[task]) {
      latest[edge.from] = std::min(latest[edge.from], stage - (edge.may_share ? 0 : 1));
    }
  }
  return hosts;
}

}  // namespace tensormill
