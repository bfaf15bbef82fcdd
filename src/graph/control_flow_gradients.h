// The gradients of branches and loops, which need more of the sweep than an op's rule is given.
#pragma once

#include <span>
#include <vector>

#include "graph/control_flow_blocks.h"
#include "graph/gradient_sweep.h"

namespace tensormill {

// Whether a Switch or a Merge is that of a Fork.
bool is_branch_entrance(Node& node);
bool is_branch_exit(const Node& node);

// An entrance becomes a Merge, with zeros from the other branch; an exit becomes an entrance to each branch.
Gradient entrance_gradient(Node& entrance, std::span<const Gradient> gradients, const GradientSweep& sweep);
std::vector<Gradient> exit_gradient(const Node& exit, const Gradient& gradient, const GradientSweep& sweep);

// A second loop, which undoes the iterations from the last to the first.
std::vector<Gradient> loop_gradient(WhileLoop& forward, std::span<const Gradient> gradients,
                                    const GradientSweep& sweep);

}  // namespace tensormill
