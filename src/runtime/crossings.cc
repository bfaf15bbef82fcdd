// Passes that make a step cross between the tasks of a cluster less often, and more cheaply.
#include <algorithm>

#include "runtime/planner.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

// Gates and branches compute nothing, so they go where all that they wait for is.
void gather_gates(StepGraph& graph) {
  for (const int id : graph.topological_order()) {
    if (graph[id].kind != Kind::kGate && graph[id].kind != Kind::kBranch) continue;
    StepGraph::Ids before = graph.predecessors(id);
    before.erase(std::remove_if(before.begin(), before.end(), [&](int other) { return graph[other].is_given(); }),
                 before.end());
    if (before.empty() || std::ranges::any_of(graph[id].inputs, [](const Vertex::Input& input) {
          return input.source.variable != nullptr;
        })) {
      continue;
    }
    Device* const first = graph[before.front()].device;
    const auto is_beside_first = [&](int other) { return are_in_one_task(*graph[other].device, *first); };
    if (!is_beside_first(id) && std::ranges::all_of(before, is_beside_first)) graph[id].device = first;
  }
}

// A fetch shows a variable as the step leaves it, and after whatever the step has waited for.
void read_fetched_variables(StepGraph& graph, const Device& host) {
  absl::flat_hash_map<Variable*, std::vector<int>> writes;
  std::vector<int> waits;
  for (int id = 0; id < graph.size(); ++id) {
    for (Variable* variable : graph[id].writes) writes[variable].push_back(id);
    if (graph[id].may_block()) waits.push_back(id);
  }
  for (StepGraph::Fetch& fetch : graph.fetches) {
    Variable* const variable = fetch.source.variable;
    if (variable == nullptr || are_in_one_task(variable->device(), host)) continue;
    Vertex read{Kind::kSnapshot, fetch.output.node, &variable->device(), {{fetch.source}}, {}, writes[variable]};
    read.after.insert(read.after.end(), waits.begin(), waits.end());
    if (fetch.gate != kNoVertex) read.controls.push_back(fetch.gate);
    fetch.source = {graph.add(std::move(read))};
  }
}

// A snapshot that only other tasks read is the transfer itself, straight from the variable's buffer.
void lend_variables(StepGraph& graph, const PlanRequest& request, const Device& host) {
  std::vector<bool> is_read_nearby(graph.size());
  std::vector<bool> is_read_afar(graph.size());
  const auto note = [&](const Source& source, const Device* reader) {
    if (source.variable != nullptr || graph[source.vertex].kind != Kind::kSnapshot) return;
    const bool is_near = reader == nullptr || are_in_one_task(*reader, *graph[source.vertex].device);
    (is_near ? is_read_nearby : is_read_afar)[source.vertex] = true;
  };
  for (const Vertex& vertex : graph.vertices) {
    for (const Vertex::Input& input : vertex.inputs) note(input.source, vertex.device);
  }
  // Which task runs a loop is not known yet.
  for (const StepGraph::Fetch& fetch : graph.fetches) note(fetch.source, request.is_in_loop() ? nullptr : &host);
  for (int id = 0; id < graph.size(); ++id) {
    if (is_read_afar[id] && !is_read_nearby[id] && graph[id].inputs.front().source.variable != nullptr) {
      graph[id].kind = Kind::kSend;
    }
  }
}

}  // namespace

bool spans_tasks(const StepGraph& graph) {
  const Device* first = nullptr;
  return std::ranges::any_of(graph.vertices, [&](const Vertex& vertex) {
    if (first == nullptr) first = vertex.device;
    return !vertex.is_given() && !are_in_one_task(*vertex.device, *first);
  });
}

void shorten_crossings(StepGraph& graph, const PlanRequest& request, const Device& host) {
  gather_gates(graph);
  read_fetched_variables(graph, host);
  lend_variables(graph, request, host);
}

}  // namespace tensormill
