#include "graph/gradient_paths.h"

#include <algorithm>
#include <utility>

#include "graph/control_flow_blocks.h"
#include "graph/gradient_sums.h"

namespace tensormill {
namespace {

// The search has a vertex for each tensor, and one with this index between the inputs and the outputs of each node.
constexpr int kWholeNode = -1;

bool is_argument(const Node& node) {
  return node.op().role() == Role::kPlaceholder && node.op().find_attr("index") != nullptr;
}

}  // namespace

GradientPaths::GradientPaths(std::span<const Output> ys, std::span<const Output> xs, const GradientOptions& options,
                             FlowContext* caller)
    : options_(options), caller_(caller), stops_(options.stop.begin(), options.stop.end()) {
  absl::flat_hash_map<Output, std::vector<Output>> readers;
  std::vector<Output> pending;
  const auto reach = [&](Output vertex, Output reader) {
    if (vertex.index != kWholeNode && !carries_gradient(vertex.dtype())) return;
    const auto [entry, is_new] = readers.try_emplace(vertex);
    if (reader) entry->second.push_back(reader);
    if (is_new) pending.push_back(vertex);
  };
  for (const Output& y : ys) reach(y, {});
  while (!pending.empty()) {
    const Output vertex = pending.back();
    pending.pop_back();
    for (const Output& source : sources(vertex)) reach(source, vertex);
  }

  for (const Output& x : xs) {
    if (readers.contains(x) && live_.insert(x).second) pending.push_back(x);
  }
  while (!pending.empty()) {
    const Output vertex = pending.back();
    pending.pop_back();
    for (const Output& reader : readers[vertex]) {
      passing_.insert(reader);
      if (live_.insert(reader).second) pending.push_back(reader);
    }
  }
}

std::vector<Output> GradientPaths::sources(Output vertex) {
  Node& node = *vertex.node;
  if (vertex.index == kWholeNode) {
    if (options_.override_rule) {
      if (OpDef::GradientRule rule = options_.override_rule(node)) overrides_[&node] = std::move(rule);
    }
    return node.op().stops_gradients() && !overrides_.contains(&node) ? std::vector<Output>() : node.inputs();
  }
  if (stops_.contains(vertex)) return {};
  if (const Output twin = outer_twin(vertex)) return {twin};
  if (node.op().role() == Role::kLoop) return {WhileLoop::of(node).variable(vertex.index).argument};
  if (is_argument(node) && !encloses(node.context(), caller_)) {
    const WhileLoop& loop = dynamic_cast<LoopBlock&>(*node.context()).loop();
    const WhileLoop::Variable variable = loop.variable(static_cast<int>(node.attr<int64_t>("index")));
    return {variable.initial, variable.next};
  }
  return {{&node, kWholeNode}};
}

const OpDef::GradientRule& GradientPaths::rule(const Node& node) const {
  const auto found = overrides_.find(&node);
  return found != overrides_.end() ? found->second : node.op().gradient_rule();
}

Output GradientPaths::outer_twin(Output output) const {
  return encloses(output.node->context(), caller_) ? outer_value(output) : Output{};
}

std::vector<Output> GradientPaths::inputs_of(Node& node) const {
  const Output twin = is_argument(node) ? outer_twin(node.output(0)) : Output{};
  return twin ? std::vector{twin} : node.inputs();
}

std::vector<Node*> GradientPaths::backward_order(std::span<const Output> ends) const {
  // Depth first, since the ids of nodes are out of order around a loop that has gained variables.
  struct Visit {
    Node* node;
    bool is_leaving;
  };
  std::vector<Visit> pending;
  const auto visit = [&](std::span<const Output> outputs) {
    for (const Output& output : outputs) {
      if (contains(output)) pending.push_back({output.node, false});
    }
  };
  absl::flat_hash_set<Node*> entered;
  std::vector<Node*> order;
  visit(ends);
  while (!pending.empty()) {
    const auto [node, is_leaving] = pending.back();
    pending.pop_back();
    if (is_leaving) {
      order.push_back(node);
    } else if (entered.insert(node).second) {
      pending.push_back({node, true});
      visit(inputs_of(*node));
    }
  }
  std::ranges::reverse(order);
  return order;
}

}  // namespace tensormill
