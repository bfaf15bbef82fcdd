// From a signature to a plan, in passes over a StepGraph. The caller holds the graph's lock.
#pragma once

#include <memory>
#include <vector>

#include "runtime/environment.h"
#include "runtime/loop_pruning.h"
#include "runtime/plan.h"
#include "runtime/step_graph.h"

namespace tensormill {

struct PlanRequest {
  Signature signature;

  // For a loop's function: the variable, if any, that each feed stands for.
  std::vector<Variable*> captured;
  bool is_function = false;

  // For a loop's body: the test, to run once the fetches are done and to fetch after them. It takes them in place of
  // the `changing` feeds.
  const Signature* then = nullptr;
  std::vector<int> changing;
  const LoopVariables* needed = nullptr;  // Those of the whole step.
};

std::shared_ptr<const Plan> make_plan(const PlanRequest& request, Environment& environment);

std::shared_ptr<const LoopPlan> make_loop_plan(const PlanRequest& test, PlanRequest body, Environment& environment);

// The passes, in order.

// Finds the nodes that the step needs, places them, resolves aliases, and plans the functions of loops.
StepGraph prune(const PlanRequest& request, Environment& environment);

// Adds the edges and snapshots that give each variable one order of writes, and each read its place in that order.
void order_variables(StepGraph& graph);

// Passes each value that crosses between devices through one Send and Recv.
void add_transfers(StepGraph& graph);

// Gathers compiled vertices into regions, and writes the tasks.
Plan partition(const StepGraph& graph, Environment& environment);

}  // namespace tensormill
