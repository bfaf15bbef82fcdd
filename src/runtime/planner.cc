#include "runtime/planner.h"

#include "base/counters.h"
#include "base/dump.h"

namespace tensormill {

std::shared_ptr<const Plan> make_plan(const PlanRequest& request, Environment& environment) {
  StepGraph graph = prune(request, environment);
  order_variables(graph);
  add_transfers(graph);
  dump("step", graph);
  auto plan = std::make_shared<Plan>(partition(graph, environment));
  for (const Output& feed : request.signature.feeds) plan->feeds.push_back({feed, feed.dtype(), feed.shape()});
  ++counters().plans;
  return plan;
}

void add_transfers(StepGraph& graph) {
  absl::flat_hash_map<std::pair<Source, Device*>, int> received;
  const int count = graph.size();
  for (int id = 0; id < count; ++id) {
    for (size_t i = 0; i < graph[id].inputs.size(); ++i) {
      const Source source = graph[id].inputs[i].source;
      Device* const device = graph[id].device;
      if (source.variable != nullptr || graph[source.vertex].is_given() || graph[source.vertex].device == device)
        continue;

      const auto [recv, is_new] = received.try_emplace({source, device}, kNoVertex);
      if (is_new) {
        Node* const node = graph[source.vertex].node;
        const int send = graph.add({Vertex::Kind::kSend, node, graph[source.vertex].device, {{source}}});
        recv->second = graph.add({Vertex::Kind::kRecv, node, device, {{Source{send}}}});
      }
      graph[id].inputs[i].source = {recv->second};
    }
  }
}

}  // namespace tensormill
