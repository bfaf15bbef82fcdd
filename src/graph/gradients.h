// Reverse-mode differentiation, from graph to graph.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/op_def.h"

namespace tensormill {

struct GradientOptions {
  std::string name = "gradients";
  std::vector<Gradient> initial;  // One for each y; an empty one, or an empty list, means ones.
  std::vector<Output> stop;       // Treated as constants.
  bool colocate = false;          // Whether each node's gradient goes on that node's device.

  // A client's own rule for a node, or an empty function for the op's.
  std::function<OpDef::GradientRule(const Node&)> override_rule;
};

// Adds nodes for the derivative of sum(ys) by each x. It is empty where no y depends on that x.
std::vector<Gradient> gradients(std::span<const Output> ys, std::span<const Output> xs,
                                const GradientOptions& options = {});

}  // namespace tensormill
