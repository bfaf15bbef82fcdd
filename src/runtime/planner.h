// From a signature to a plan, in passes over a StepGraph. The caller holds the graph's lock.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/environment.h"
#include "runtime/loop_pruning.h"
#include "runtime/plan.h"
#include "runtime/step_graph.h"

namespace tensormill {

// A loop, and a variable that it reads but does not write.
using LoopRead = std::pair<const Node*, Variable*>;

struct PlanRequest {
  enum class Caller : uint8_t { kSession, kKernel, kLoopTest, kLoopBody };

  Signature signature;
  Device* default_device = nullptr;
  Caller caller = Caller::kSession;
  bool stays_in_task = false;  // Whatever its nodes ask for, as a kernel's function does.

  // For a loop's function: the variable, if any, that each feed stands for.
  std::vector<Variable*> captured;
  std::vector<Tensor> constants;  // If not empty: the value, if any, that each feed always has.

  std::vector<Device*> homes;  // If not empty: where the object is, if any, that each feed is a handle of.

  Device* home_of_lists = nullptr;  // If given: where every list and dataset is made.

  // For a loop's body: the test, to run once the fetches are done and to fetch after them. It takes them in place of
  // the `changing` feeds.
  const Signature* then = nullptr;
  std::vector<int> changing;
  const LoopVariables* needed = nullptr;  // Those of the whole step.

  // The loops that must take a copy of a variable, because no order lets them read it in time.
  std::set<LoopRead> copied;

  bool is_function() const { return caller != Caller::kSession; }
  bool is_in_loop() const { return caller >= Caller::kLoopTest; }  // Then its last fetch is the test.
};

std::shared_ptr<const Plan> make_plan(PlanRequest request, Environment& environment);

std::shared_ptr<const LoopPlan> make_loop_plan(const PlanRequest& test, PlanRequest body, Environment& environment);

// Pruning throws this if objects of different processes meet, as when one list goes into another. None can travel, so
// the step is planned again with all its lists in one.
struct ScatteredObjects : std::exception {
  explicit ScatteredObjects(Device* home) : home(home) {}

  Device* home;
};

// The passes, in order.

// Finds the nodes that the step needs, places them, resolves aliases, shares equal work, and plans the functions of
// loops.
StepGraph prune(const PlanRequest& request, Environment& environment);

// In a cluster: moves the computations whose devices leave their task open to where they cost least.
Placement place_by_cost(StepGraph& graph, const Environment& environment);

// Adds the edges and snapshots that give each variable one order of writes, and each read its place in that order.
// A loop's plan holds the variable itself, so it gives back the loops that need a copy, to be planned again.
std::set<LoopRead> order_variables(StepGraph& graph);

// An op whose kernel overrides its lowering may be a part of shape arithmetic, as DynamicStitch is in TensorFlow's
// gradients. There it takes the lowering after all, which folds away.
void lower_shape_arithmetic(StepGraph& graph);

// Passes each value that crosses between the devices of a process through one Send and Recv, unless its consumer
// reads_directly().
void add_transfers(StepGraph& graph);

// Has each slice whose place depends on data take that place when it runs, as graph/moving_slices.h describes.
void free_moving_slices(StepGraph& graph);

// Takes kernels off the GPUs, and with them the arithmetic that the host would otherwise have to wait for.
void move_work_to_host(StepGraph& graph, const PlanRequest& request, const Environment& environment);
bool involves_gpus(const StepGraph& graph, const Environment& environment);

// In a cluster: moves gates to what they wait for, reads the fetched variables where they are, and sends variables
// without a copy. `host` is the session's own.
void shorten_crossings(StepGraph& graph, const PlanRequest& request, const Device& host);
bool spans_tasks(const StepGraph& graph);

// In a cluster: has large updates reach a task a few at a time.
void pace_updates(StepGraph& graph, const PlanRequest& request, Device& host);

// For each vertex, a number that is equal for those that may share a region without one task's products having to wait
// for another's.
std::vector<int> concurrent_phases(const StepGraph& graph, std::span<const int> order);

// Puts the ops that start collectives in the order of their nodes, which all tasks share. Each starts before the work
// that only later ones need, so that it runs beside that work.
void order_collectives(StepGraph& graph);

// In a loop's body, marks the work that is worth doing only once. `changing` are the feeds that change.
void hoist_invariants(StepGraph& graph, std::span<const int> changing);

// Gathers compiled vertices into regions, and writes the tasks.
Plan partition(const StepGraph& graph, const PlanRequest& request, Environment& environment);

// Leaves the session its own tasks, and gives those of each other process to a Share.
Plan split_into_shares(Plan whole, Environment& environment);
bool runs_within(const Plan& plan, const Device& device);  // That is, in its process.

}  // namespace tensormill
