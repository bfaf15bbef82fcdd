#include "graph/colocation.h"

#include <absl/container/flat_hash_map.h>

#include "graph/device_name.h"

namespace tensormill {
namespace {

struct Leaders : absl::flat_hash_map<const Node*, const Node*> {};

}  // namespace

void note_colocation(const Node& node, const Node& leader) {
  const auto lock = node.graph().lock();
  if (const DeviceName device = DeviceName::parse(leader.device()); device.job && device.task) return;
  auto& leaders = node.graph().attachment<Leaders>();
  const Node* const first = leaders.try_emplace(&leader, &leader).first->second;
  leaders[&node] = first;
}

const Node* colocation_leader(const Node& node) {
  const auto lock = node.graph().lock();
  const auto& leaders = node.graph().attachment<Leaders>();
  const auto found = leaders.find(&node);
  return found != leaders.end() ? found->second : nullptr;
}

}  // namespace tensormill
