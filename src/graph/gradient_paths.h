// The part of a graph that a gradient flows through: the tensors that depend on some x, and that some y depends on.
// Paths are followed through loops one variable at a time.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>
#include <vector>

#include "graph/gradients.h"

namespace tensormill {

class GradientPaths {
 public:
  // `caller` is the context that asks for the gradient. The options must outlast this.
  GradientPaths(std::span<const Output> ys, std::span<const Output> xs, const GradientOptions& options,
                FlowContext* caller);

  bool contains(Output output) const { return live_.contains(output); }

  // Whether the gradient of an output goes on to the inputs of its node.
  bool passes(Output output) const { return passing_.contains(output); }

  // The client's rule or the op's. It is empty if there is neither.
  const OpDef::GradientRule& rule(const Node& node) const;

  // If the node only brings an outer tensor into a context around the caller, that tensor. Seen from within, the two
  // are the same, whatever other iterations or the other branch may do.
  Output outer_twin(Output output) const;

  // The nodes on paths to `ends` that are not inside further loops, each before those whose outputs it reads.
  std::vector<Node*> backward_order(std::span<const Output> ends) const;

 private:
  std::vector<Output> sources(Output vertex);
  std::vector<Output> inputs_of(Node& node) const;

  const GradientOptions& options_;
  FlowContext* caller_;
  absl::flat_hash_set<Output> stops_;
  absl::flat_hash_set<Output> live_;
  absl::flat_hash_set<Output> passing_;
  absl::flat_hash_map<const Node*, OpDef::GradientRule> overrides_;
};

}  // namespace tensormill
