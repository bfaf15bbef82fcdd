// Passes that make a step cross between the tasks of a cluster less often, and more cheaply.
#include <algorithm>
#include <ranges>

#include "runtime/cost_model.h"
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

// Marks the vertices that the products of another task lead to, going by `next` in the given order.
void mark_reach(const StepGraph& graph, auto&& order, const std::vector<StepGraph::Ids>& next, std::vector<int>& marks,
                int mark) {
  struct Reach {
    const Device* from = nullptr;
    bool is_from_several = false;

    void add(const Device* device) {
      if (from == nullptr) from = device;
      is_from_several |= device != nullptr && !are_in_one_task(*from, *device);
    }
  };
  std::vector<Reach> reaches(graph.size());
  for (const int id : order) {
    if (graph[id].is_given()) continue;
    Reach& reach = reaches[id];
    if (reach.is_from_several || (reach.from != nullptr && !are_in_one_task(*reach.from, *graph[id].device)))
      marks[id] |= mark;
    if (is_product(graph[id])) reach.add(graph[id].device);
    for (const int other : next[id]) {
      reaches[other].add(reach.from);
      reaches[other].is_from_several |= reach.is_from_several;
    }
  }
}

}  // namespace

// A region waits for all its inputs, and gives all its results at once.
std::vector<int> concurrent_phases(const StepGraph& graph, std::span<const int> order) {
  std::vector<int> phases(graph.size());
  const auto first = std::ranges::find_if(graph.vertices, is_product);
  const auto is_elsewhere = [&](const Vertex& other) {
    return is_product(other) && !are_in_one_task(*other.device, *first->device);
  };
  if (std::none_of(first, graph.vertices.end(), is_elsewhere)) return phases;
  std::vector<StepGraph::Ids> predecessors(graph.size());
  std::vector<StepGraph::Ids> successors(graph.size());
  for (const int id : order) {
    predecessors[id] = graph.predecessors(id);
    for (const int predecessor : predecessors[id]) successors[predecessor].push_back(id);
  }
  mark_reach(graph, order, successors, phases, 1);
  mark_reach(graph, std::views::reverse(order), predecessors, phases, 2);
  return phases;
}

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
