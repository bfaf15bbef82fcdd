// What the executor keeps of a plan while it runs. Only the step's own thread touches it.
#pragma once

#include <optional>

#include "runtime/kernel_call.h"
#include "runtime/plan.h"
#include "runtime/rendezvous.h"

namespace tensormill::execution {

struct RunningLoop;

// What a task of a loop keeps from one iteration to the next.
struct TaskMemory {
  ShapeCheck check;
  std::optional<Results<Tensor>> results;  // If it is hoisted, and has run.
  Lanes::Lease lease;
};

// The state of one run of a plan: the step's own, or one iteration's.
struct Frame {
  explicit Frame(const Plan& plan, RunningLoop* loop = nullptr)
      : plan(plan), loop(loop), slots(plan.use_counts.size()), memories(loop != nullptr ? plan.tasks.size() : 0) {}

  const Plan& plan;
  RunningLoop* loop;
  absl::InlinedVector<Tensor, 8> slots;
  absl::InlinedVector<int, 16> uses_left;
  absl::InlinedVector<int, 8> waiting;
  absl::InlinedVector<bool, 16> is_dead;
  size_t unfinished = 0;
  std::vector<TaskMemory> memories;
  Lanes::Lease in_place_lease;
  uint64_t hoisted_revision = 0;  // That of the variables, when the hoisted tasks began to read them.
  std::shared_ptr<Rendezvous> rendezvous;
};

inline constexpr int kNextIterations = -2;

// A task in a frame; or kNoTask for the frame's end, or kNextIterations for a loop that runs in place.
struct Work {
  Frame* frame;
  int task;

  const Task& operator*() const { return frame->plan.tasks[task]; }
};

struct RunningLoop {
  explicit RunningLoop(Work owner) : owner(owner), cond(*(*owner).loop->cond, this), body(*(*owner).loop->body, this) {}

  Work owner;
  Results<Tensor> values;
  Frame cond;
  Frame body;
  bool may_run_in_place = false;
  bool has_iterated = false;
};

inline Tensor value_of(const Frame& frame, const Operand& operand) {
  if (operand.variable != nullptr) return operand.variable->lend();
  return operand.constant ? operand.constant : frame.slots[operand.slot];
}

// The same, for a task that needs it only once. The last to need a slot empties it.
inline Tensor take(Frame& frame, const Operand& operand) {
  if (operand.slot < 0 || frame.uses_left[operand.slot] > 1) return value_of(frame, operand);
  return std::move(frame.slots[operand.slot]);
}

}  // namespace tensormill::execution
