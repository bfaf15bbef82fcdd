// Invariant work stays in the body, and the executor keeps its results from the first iteration that runs it. So a loop
// that never iterates, or a branch that is never taken, computes nothing and fails nowhere.
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <string_view>

#include "runtime/planner.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

// Work on fewer elements costs less within its neighbours' loops than a task of its own does.
constexpr int64_t kLeastHoistedSize = 256;

// Their consumers read through them for nothing.
constexpr std::array<std::string_view, 5> kViews{"BroadcastTo", "ExpandDims", "Reshape", "Squeeze", "Tile"};

bool is_worth_hoisting(const Vertex& vertex) {
  if (vertex.kind != Kind::kLowered) return vertex.kind == Kind::kKernel;
  if (std::ranges::count(kViews, vertex.node->type()) > 0) return false;
  for (int i = 0; i < std::ssize(vertex.inputs); ++i) {
    const int64_t size = vertex.node->input(i).shape().size();
    if (vertex.inputs[i].use == ArgDef::Use::kElements && (size == kUnknown || size >= kLeastHoistedSize)) return true;
  }
  return false;
}

}  // namespace

void hoist_invariants(StepGraph& graph, std::span<const int> changing) {
  absl::flat_hash_set<const Variable*> written;
  for (const Vertex& vertex : graph.vertices) written.insert(vertex.writes.begin(), vertex.writes.end());

  std::vector<bool> is_invariant(graph.size());
  const auto stays = [&](const Vertex::Input& input) -> bool {
    const Source& source = input.source;
    return source.variable != nullptr ? !written.contains(source.variable) : is_invariant[source.vertex];
  };
  const std::vector<int> order = graph.topological_order();
  for (int id : order) {
    const Vertex& vertex = graph[id];
    is_invariant[id] = vertex.is_given() ? std::ranges::count(changing, id) == 0
                                         : (vertex.kind == Kind::kSnapshot || is_pure(vertex)) &&
                                               std::ranges::all_of(vertex.inputs, stays);
  }
  for (int id : std::views::reverse(order)) {
    Vertex& vertex = graph[id];
    if (!is_invariant[id] || vertex.is_given() || !(vertex.is_hoisted || is_worth_hoisting(vertex))) continue;
    vertex.is_hoisted = true;
    for (const Vertex::Input& input : vertex.inputs) {
      if (input.source.variable == nullptr) graph[input.source.vertex].is_hoisted = true;
    }
  }
}

}  // namespace tensormill
