#include "c_api/partial_run.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <map>
#include <utility>

#include "graph/op_def.h"

namespace tensormill::c_api {
namespace {

using NodesById = std::map<int, const Node*>;

// The nodes that a step's fetches and targets need, short of the tensors that are at hand.
NodesById needed_by(const Signature& step, absl::FunctionRef<bool(Output)> is_at_hand) {
  NodesById needed;
  std::vector<const Node*> pending;
  const auto visit = [&](const std::vector<Output>& outputs, const std::vector<Node*>& nodes) {
    for (const Output output : outputs) {
      if (!is_at_hand(output)) pending.push_back(output.node);
    }
    for (Node* const node : nodes) {
      // Waiting for a placeholder is waiting for its value.
      if (node->op().role() != Role::kPlaceholder || !is_at_hand(node->output(0))) pending.push_back(node);
    }
  };
  for (visit(step.fetches, step.targets); !pending.empty();) {
    const Node* const node = pending.back();
    pending.pop_back();
    if (needed.emplace(node->id(), node).second) visit(node->inputs(), node->control_inputs());
  }
  return needed;
}

// Those whose outputs depend on which way a Switch goes, and so may have no value to keep.
absl::flat_hash_set<const Node*> conditional_among(const NodesById& nodes) {
  absl::flat_hash_set<const Node*> conditional;
  const auto is_conditional = [&](const Node* node) { return conditional.contains(node); };
  for (const auto& [id, node] : nodes) {
    const Role role = node->op().role();
    const auto is_in_branch = [](const Node* input) { return input->context() != nullptr; };
    const bool ends_cond = role == Role::kMerge && node->context() == nullptr &&
                           std::ranges::all_of(node->inputs(), is_in_branch, &Output::node);
    if (ends_cond) continue;
    if (role == Role::kSwitch || node->context() != nullptr ||
        std::ranges::any_of(node->inputs(), is_conditional, &Output::node) ||
        std::ranges::any_of(node->control_inputs(), is_conditional)) {
      conditional.insert(node);
    }
  }
  return conditional;
}

bool is_state(Output output) { return output.is_ref() || output.dtype() == DType::kResource; }

// Whether running it again gives the same, and does nothing.
bool is_repeatable(const Node& node) {
  switch (node.op().role()) {
    case Role::kPlaceholder:
    case Role::kNoOp:
    case Role::kAlias:
    case Role::kVariable:
    case Role::kSwitch:
    case Role::kMerge: return true;
    case Role::kCompute: {
      const bool names_state = node.inputs().empty() && node.output_count() == 1 &&
                               (node.output_is_ref(0) || node.output_dtype(0) == DType::kResource);
      return names_state || (!node.op().is_stateful() && std::ranges::none_of(node.inputs(), is_state));
    }
    default: return false;
  }
}

template <typename T, typename Name>
void use_up(std::vector<T>& remaining, const std::vector<T>& used, const char* what, Name name) {
  for (const T& item : used) {
    if (std::erase(remaining, item) == 0) {
      throw invalid_argument("The {} '{}' is used up, or was not named in the partial run's set-up", what, name(item));
    }
  }
}

}  // namespace

PartialRun::PartialRun(Session& session, Signature whole) : session_(session), remaining_(std::move(whole)) {
  session.prepare(remaining_);  // To report now what is wrong with the step.
}

std::vector<Tensor> PartialRun::run(const Signature& part, std::span<const Tensor> values) {
  const std::lock_guard lock(mutex_);
  Signature later = remaining_;
  use_up(later.feeds, part.feeds, "feed", std::mem_fn(&Output::name));
  use_up(later.fetches, part.fetches, "fetch", std::mem_fn(&Output::name));
  use_up(later.targets, part.targets, "target", std::mem_fn(&Node::name));
  const auto is_fed_later = [&](Output output) { return std::ranges::count(later.feeds, output) > 0; };
  auto known = values_;
  for (size_t i = 0; i < values.size(); ++i) known[part.feeds[i]] = values[i].owned();

  Signature step{.fetches = part.fetches, .targets = part.targets};
  std::erase_if(step.targets, [&](const Node* target) { return done_.contains(target); });
  const NodesById now = needed_by(step, [&](Output output) {
    if (is_fed_later(output)) throw invalid_argument("The partial run needs '{}', which is not fed yet", output.name());
    if (known.contains(output) && std::ranges::count(step.feeds, output) == 0) step.feeds.push_back(output);
    return known.contains(output);
  });

  const auto conditional = conditional_among(now);
  Signature unmet = later;
  std::erase_if(unmet.targets,
                [&](const Node* target) { return done_.contains(target) || now.contains(target->id()); });
  const NodesById afterwards = needed_by(unmet, [&](Output output) {
    if (known.contains(output) || is_fed_later(output)) return true;
    if (!now.contains(output.node->id()) || is_state(output) || conditional.contains(output.node)) return false;
    if (std::ranges::count(step.fetches, output) == 0) step.fetches.push_back(output);
    return true;
  });
  for (const auto& [id, node] : afterwards) {
    if (now.contains(id) && !is_repeatable(*node)) {
      throw unimplemented(
          "'{}' would run twice, since a later part of the partial run needs it by a control edge, as a variable, or "
          "within a branch. Fetch those parts together",
          node->name());
    }
  }

  std::vector<Tensor> feeds;
  for (const Output feed : step.feeds) feeds.push_back(known.at(feed));
  remaining_ = {};  // Until the step has succeeded.
  std::vector<Tensor> results = session_.run(*session_.prepare(step), feeds);
  for (size_t i = 0; i < results.size(); ++i) known.try_emplace(step.fetches[i], results[i]);
  for (const auto& [id, node] : now) done_.insert(node);
  values_ = std::move(known);
  remaining_ = std::move(later);
  results.resize(part.fetches.size());
  return results;
}

bool PartialRun::is_over() const {
  const std::lock_guard lock(mutex_);
  return remaining_ == Signature();
}

}  // namespace tensormill::c_api
