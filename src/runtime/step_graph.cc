#include "runtime/step_graph.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <optional>
#include <queue>

#include "runtime/plan.h"

namespace tensormill {
namespace {

// Whether two sets of guards differ only in the two branches of one cond. If so, gives what they share.
std::optional<FactSets::Facts> around_cond(const StepGraph& graph, const FactSets::Facts& a, const FactSets::Facts& b) {
  FactSets::Facts shared;
  FactSets::Facts own;
  std::ranges::set_intersection(a, b, std::back_inserter(shared));
  std::ranges::set_symmetric_difference(a, b, std::back_inserter(own));
  if (own.size() != 2 || a.size() != b.size()) return std::nullopt;
  const Vertex& first = graph[own[0].first];
  const Vertex& second = graph[own[1].first];
  const bool are_opposite = first.kind == Vertex::Kind::kBranch && second.kind == Vertex::Kind::kBranch &&
                            first.inputs[0].source == second.inputs[0].source && first.controls == second.controls &&
                            first.taken_if != second.taken_if;
  return are_opposite ? std::optional(std::move(shared)) : std::nullopt;
}

}  // namespace

bool Vertex::is_compiled_for_gpu() const { return is_compiled() && device->memory() != nullptr; }

bool Vertex::may_block() const {
  return kind == Kind::kBlockingKernel || (kind == Kind::kLoop && loop->body->may_block);
}

bool are_in_one_task(const Device& a, const Device& b) {
  return &a == &b || (a.name().task == b.name().task && a.name().job == b.name().job);
}

bool reads_directly(const Device& reader, const Device& owner) {
  if (&reader == &owner) return true;
  return (reader.memory() != nullptr || owner.memory() != nullptr) && are_in_one_task(reader, owner);
}

bool is_pure(const Vertex& vertex) {
  if (vertex.kind != Vertex::Kind::kLowered && vertex.kind != Vertex::Kind::kKernel) return false;
  Node& node = *vertex.node;
  // A handle may name something that changes, and a function may have effects that its op does not show.
  const auto is_value = [](const Output& x) { return kPlainTypes.contains(x.dtype()) || x.dtype() == DType::kString; };
  return node.op().role() == Role::kCompute && !node.op().is_stateful() && node.output_count() > 0 &&
         std::ranges::all_of(node.inputs(), is_value) && std::ranges::all_of(node.outputs(), is_value) &&
         std::ranges::count(node.op().attrs(), Attr::Kind::kFunction, &AttrDef::kind) == 0;
}

bool is_partial_update(const Node& update) {
  return std::ranges::any_of(update.op().inputs(),
                             [](const ArgDef& input) { return input.name == "indices" || input.name == "begin"; });
}

int StepGraph::add(Vertex vertex) {
  vertices.push_back(std::move(vertex));
  return size() - 1;
}

StepGraph::Ids StepGraph::dependencies(int id) const {
  Ids result(vertices[id].controls.begin(), vertices[id].controls.end());
  for (const Vertex::Input& input : vertices[id].inputs) {
    if (input.source.vertex != kNoVertex) result.push_back(input.source.vertex);
  }
  return result;
}

StepGraph::Ids StepGraph::predecessors(int id) const {
  Ids result = dependencies(id);
  result.insert(result.end(), vertices[id].after.begin(), vertices[id].after.end());
  return result;
}

std::vector<int> StepGraph::topological_order(absl::FunctionRef<int64_t(int)> priority) const {
  using Entry = std::pair<int64_t, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  std::vector<Ids> successors(size());
  std::vector<size_t> waiting(size());
  for (int id = 0; id < size(); ++id) {
    const Ids before = predecessors(id);
    for (int predecessor : before) successors[predecessor].push_back(id);
    waiting[id] = before.size();
    if (before.empty()) ready.emplace(priority(id), id);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (int successor : successors[order.back()]) {
      if (--waiting[successor] == 0) ready.emplace(priority(successor), successor);
    }
  }
  if (order.size() != vertices.size()) throw internal_error("A step depends on itself");
  return order;
}

std::vector<int> StepGraph::topological_order() const {
  return topological_order([](int) { return 0; });
}

bool is_decided_by_shapes(const Vertex& vertex, const std::vector<bool>& decided) {
  if (vertex.kind != Vertex::Kind::kLowered) return vertex.kind == Vertex::Kind::kConstant;
  return !vertex.node->op().is_stateful() && std::ranges::all_of(vertex.inputs, [&](const Vertex::Input& input) {
    return input.use != ArgDef::Use::kElements || (input.source.variable == nullptr && decided[input.source.vertex]);
  });
}

int FactSets::join(std::span<const int> sets, Facts more) {
  StepGraph::Ids distinct(sets.begin(), sets.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  if (!distinct.empty() && distinct.front() == kEmpty) distinct.erase(distinct.begin());
  if (more.empty() && distinct.size() <= 1) return distinct.empty() ? kEmpty : distinct.front();

  for (int set : distinct) more.insert(more.end(), sets_[set].begin(), sets_[set].end());
  std::ranges::sort(more, {}, [](const auto& fact) { return std::pair(fact.first, -fact.second); });
  more.erase(std::unique(more.begin(), more.end(), [](const auto& a, const auto& b) { return a.first == b.first; }),
             more.end());
  return intern(std::move(more));
}

int FactSets::intern(Facts facts) {
  const auto [entry, is_new] = numbers_.try_emplace(facts, static_cast<int>(sets_.size()));
  if (is_new) sets_.push_back(std::move(facts));
  return entry->second;
}

Conditions::Conditions(const StepGraph& graph) : guards(graph.size()), blockers(graph.size()) {
  std::vector<int> passed_guards(graph.size());
  std::vector<int> passed_blockers(graph.size());
  const auto inherit = [&](StepGraph::Ids ids, const std::vector<int>& passed) {
    for (int& id : ids) id = passed[id];
    return sets.join(ids);
  };
  for (int id : graph.topological_order()) {
    const Vertex::Kind kind = graph[id].kind;
    const bool decides = kind == Vertex::Kind::kBranch || kind == Vertex::Kind::kMerge;
    guards[id] = kind == Vertex::Kind::kMerge ? FactSets::kEmpty : inherit(graph.dependencies(id), passed_guards);
    blockers[id] = inherit(graph.predecessors(id), passed_blockers);
    passed_guards[id] = decides ? sets.join({&guards[id], 1}, {{id, 0}}) : guards[id];
    // What follows a cond lives if the cond does. Otherwise a chain of them would pile up guards.
    if (const std::vector<int>& gates = graph[id].controls; kind == Vertex::Kind::kMerge && gates.size() == 2) {
      if (auto outer = around_cond(graph, sets[passed_guards[gates[0]]], sets[passed_guards[gates[1]]])) {
        passed_guards[id] = sets.join({}, std::move(*outer));
      }
    }
    passed_blockers[id] = graph[id].may_block() ? sets.join({&blockers[id], 1}, {{id, 0}}) : blockers[id];
  }
}

std::string to_string(const StepGraph& graph) {
  static constexpr std::array kKindNames{"feed",     "constant", "gate",  "lowered", "snapshot", "kernel",
                                         "blocking", "branch",   "merge", "loop",    "send",     "recv"};
  std::string text;
  for (int id = 0; id < graph.size(); ++id) {
    const Vertex& vertex = graph[id];
    text += fmt::format("%{} = {} '{}'", id, kKindNames[static_cast<int>(vertex.kind)], vertex.node->name());
    for (const auto& [source, use, is_reference] : vertex.inputs) {
      text += source.variable != nullptr ? " variable" : fmt::format(" %{}:{}", source.vertex, source.index);
    }
    text += fmt::format(" if [{}] after [{}]{}\n", absl::StrJoin(vertex.controls, " "),
                        absl::StrJoin(vertex.after, " "), vertex.is_hoisted ? " once" : "");
  }
  return text;
}

}  // namespace tensormill
