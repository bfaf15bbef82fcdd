// One backward pass over the nodes of a graph, or of the body of a loop. It adds nodes in the thread's scope.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "graph/gradient_paths.h"

namespace tensormill {

class GradientSweep {
 public:
  // `prefix` is the name scope of the whole gradient.
  GradientSweep(Graph& graph, const GradientPaths& paths, std::string prefix, bool colocate);

  // A sweep for the body of a loop, building in the thread's present context.
  GradientSweep nested() const { return {graph_, paths_, prefix_, colocate_}; }

  const GradientPaths& paths() const { return paths_; }

  // Where the gradient of a node in `forward` is built: the sweep's own context, or a branch of it that runs when
  // `forward` did.
  FlowContext* counterpart(FlowContext* forward) const;

  // Adds a term to the gradient of `output`.
  void add(Output output, const Gradient& term);

  // Carries the terms added so far back from `ends`.
  void run(std::span<const Output> ends);

  // The sum of the terms of `output`.
  Gradient total(Output output);

 private:
  void differentiate(Node& node);
  Results<Gradient> input_gradients(Node& node, std::span<const Gradient> output_gradients);

  Graph& graph_;
  const GradientPaths& paths_;
  std::string prefix_;
  bool colocate_;
  FlowContext* home_;
  absl::flat_hash_map<Output, std::vector<Gradient>> terms_;
};

}  // namespace tensormill
