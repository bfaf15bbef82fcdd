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

  // When the task has finished, another party hears of it, and gets these slots.
  struct Send {
    int party;
    int task;
    std::vector<int> slots;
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

  std::vector<Send> sends;
  bool follows_loan = false;

  // Whether it sends a variable's own buffer, which its successors may go on to change.
  bool is_loan() const { return kind == Vertex::Kind::kSend && inputs.front().variable != nullptr; }
};

// What placement by cost made of a step.
struct Placement {
  std::vector<std::pair<const Node*, const Device*>> moves;  // Out of the session's task.
  bool lacks_shapes = false;                                 // So it may change once they are measured.
};

class Revision;
struct Share;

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

  std::vector<Share> shares;
  Handle enrolment;  // The cluster's, if it has shares.
  Placement placement;
  std::shared_ptr<Revision> revision;  // If that lacks shapes.

  const Task& first_repeated_task() const { return *std::ranges::find(tasks, false, &Task::is_hoisted); }
};

// What another process of the cluster does in each run of a plan. In either's plan, a kRecv without inputs stands for a
// task elsewhere, and is finished by a Transfer.
struct Share {
  DeviceName task;
  Plan plan;
  int end;  // The kRecv, in the session's own plan, that stands for all of it.
};

// A While. Both plans are fed all its inputs, except that a captured variable is planned into them, and its feed stays
// empty.
struct LoopPlan {
  std::shared_ptr<const Plan> cond;  // The first test.
  std::shared_ptr<const Plan> body;  // It fetches the inputs that change, and then the next test.
  std::vector<int> changing;
  Device* host = nullptr;  // Of the process that runs it: the one that has all its work, or else the session's own.

  // Where the body is one region, apart from hoisted tasks: the same, made to iterate in place.
  std::unique_ptr<const Region> in_place;
};

}  // namespace tensormill
