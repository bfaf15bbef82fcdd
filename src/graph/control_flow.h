// Branches and loops. Each takes functions that add nodes, and calls them once, within a FlowContext.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tensormill {

using BranchBuilder = std::function<std::vector<Output>()>;

// The results of one branch or the other, in TensorFlow's form of Switch and Merge. Of the nodes that the builders add,
// only those of the chosen branch run.
std::vector<Output> cond(Output predicate, const BranchBuilder& if_true, const BranchBuilder& if_false,
                         const std::string& name = "cond");

using TestBuilder = std::function<Output(const std::vector<Output>& variables)>;
using BodyBuilder = std::function<std::vector<Output>(const std::vector<Output>& variables)>;

struct LoopOptions {
  std::string name = "while";
  std::vector<Shape> invariants;  // A shape that each variable always has. If empty, those of the initial values.
  Output maximum_iterations;      // An integer scalar, or none.
  int64_t parallel_iterations = 10;
};

// The variables after `body` has been applied for as long as `test` holds. It adds one While node.
std::vector<Output> while_loop(const TestBuilder& test, const BodyBuilder& body, std::span<const Output> initial,
                               const LoopOptions& options = {});

}  // namespace tensormill
