// All that a step does, as tasks over numbered slots. A plan is immutable but for its regions' caches, so runs share
// it.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/readers.h"
#include "runtime/region.h"
#include "runtime/step_graph.h"

namespace tensormill {

inline constexpr int kNoTask = -1;

// Where a task finds an input: in a slot of the running frame, in a variable, or here.
struct Operand {
  int slot = -1;
  Variable* variable = nullptr;
  Tensor constant;
  bool is_held = false;  // A holding kernel takes it in any memory.
};

struct Task {
  struct Successor {
    int task;
    bool dies_too;
  };

  Vertex::Kind kind = Vertex::Kind::kLowered;  // kLowered for any region.
  const Node* node = nullptr;
  Device* device = nullptr;
  std::vector<Operand> inputs;
  std::vector<int> outputs;  // Slots.
  std::vector<Successor> successors;

  std::unique_ptr<const Region> region;
  std::shared_ptr<const LoopPlan> loop;
  const OpDef::Kernel* kernel = nullptr;
  std::vector<int> merge_gates;  // For each input of a merge, the task that tells whether it is live.
  bool taken_if = false;
  bool is_hoisted = false;  // A loop keeps its results for later iterations, while `hoisted_reads` stay unchanged.
};

struct Plan {
  struct Feed {
    Output output;
    DType dtype;
    Shape shape;
  };

  struct Fetch {
    Operand operand;
    int gate = kNoTask;
    Output output;
  };

  Environment* environment = nullptr;
  std::vector<Feed> feeds;  // They fill the first slots.
  std::vector<Fetch> fetches;
  std::vector<Task> tasks;
  std::vector<int> predecessor_counts;  // For each task.
  std::vector<int> use_counts;          // For each slot.
  std::vector<Readers> readers;         // For each slot, if the session has a GPU.
  std::vector<Variable*> writes;
  std::vector<Variable*> hoisted_reads;
  bool may_block = false;

  const Task& first_repeated_task() const { return *std::ranges::find(tasks, false, &Task::is_hoisted); }
};

// A While. Both plans are fed all its inputs, except that a captured variable is planned into them, and its feed stays
// empty.
struct LoopPlan {
  std::shared_ptr<const Plan> cond;  // The first test.
  std::shared_ptr<const Plan> body;  // It fetches the inputs that change, and then the next test.
  std::vector<int> changing;

  // Where the body is one region, apart from hoisted tasks: the same, made to iterate in place.
  std::unique_ptr<const Region> in_place;
};

}  // namespace tensormill
