// The dataflow executor. Its invariants:
//  - A task starts once all its predecessors have finished, and finishes exactly once. A dead task finishes at once.
//  - Nothing waits on the thread's stack. A blocking kernel or a loop starts, and finishes later; meanwhile all other
//    ready tasks run, in turn. So an enqueue in one loop can release a dequeue in another.
//  - Only the step's own thread touches its frames. Other threads leave completions in the mailbox.
//  - After an error no task starts, and the step ends when every blocking kernel has answered the cancellation.
#include "runtime/executor.h"

#include <condition_variable>
#include <list>

#include "base/denormals.h"
#include "runtime/kernel_call.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

struct RunningLoop;

// The state of one run of a plan: the step's own, or one iteration's.
struct Frame {
  explicit Frame(const Plan& plan, RunningLoop* loop = nullptr)
      : plan(plan), loop(loop), slots(plan.use_counts.size()) {}

  const Plan& plan;
  RunningLoop* loop;
  absl::InlinedVector<Tensor, 8> slots;
  absl::InlinedVector<int, 16> uses_left;
  absl::InlinedVector<int, 8> waiting;
  absl::InlinedVector<bool, 16> is_dead;
  size_t unfinished = 0;
};

constexpr int kNextIterations = -2;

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
};

struct BlockedCall {
  Work work;
  KernelCall call;
  Results<Tensor> outputs;
  std::optional<Error> error;
};

// Shared with the completions, since one may still be unlocking it as the step ends.
struct Mailbox {
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<std::list<BlockedCall>::iterator> completed;
};

bool truth_of(const Tensor& predicate) {
  if (predicate.size() != 1)
    throw invalid_argument("A predicate must be a scalar, but has shape {}", to_string(predicate.dims()));
  return predicate.number() != 0;
}

class Executor {
 public:
  Executor(Environment& environment, StepWatch& watch) : environment_(environment), watch_(watch) {}

  std::vector<Tensor> run(const Plan& plan, std::span<const Tensor> feeds) {
    Frame root(plan);
    try {
      start(root, feeds);
      while (root.unfinished > 0) {
        run_ready_tasks();
        if (!blocked_.empty()) resume_blocked_calls();
        if (root.unfinished > 0) watch_.poll();
      }
    } catch (...) {
      std::list<BlockedCall> answered = cancel_blocked_calls(current_error());
      if (cancellation_.reason().code() != Code::kDeadlineExceeded) throw;
      // A dequeue may have been served just as time ran out. If that ends the step, its element must not be lost.
      for (BlockedCall& blocked : answered) {
        if (!blocked.error) resume(blocked);
      }
      if (root.unfinished > 0) throw;
    }

    std::vector<Tensor> results;
    results.reserve(plan.fetches.size());
    for (const Plan::Fetch& fetch : plan.fetches) results.push_back(fetched(root, fetch).owned());
    return results;
  }

 private:
  void start(Frame& frame, std::span<const Tensor> feeds) {
    const Plan& plan = frame.plan;
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (plan.use_counts[i] > 0) frame.slots[i] = feeds[i];
    }
    frame.uses_left.assign(plan.use_counts.begin(), plan.use_counts.end());
    frame.waiting.assign(plan.predecessor_counts.begin(), plan.predecessor_counts.end());
    frame.is_dead.assign(plan.tasks.size(), false);
    frame.unfinished = plan.tasks.size();
    for (int task = 0; task < std::ssize(plan.tasks); ++task) {
      if (frame.waiting[task] == 0) ready_.push_back({&frame, task});
    }
    if (plan.tasks.empty()) ready_.push_back({&frame, kNoTask});
  }

  void run_ready_tasks() {
    for (const Work& work : std::exchange(ready_, {})) {
      if (work.task == kNoTask) {
        if (work.frame->loop != nullptr) advance(*work.frame->loop, *work.frame);
      } else if (work.task == kNextIterations) {
        iterate(*work.frame->loop);
      } else if (work.frame->is_dead[work.task]) {
        finish(work, {});
      } else if ((*work).kind == Kind::kLowered) {
        run_region(work);
      } else {
        const auto begin = watch_.is_tracing() ? Monitor::Clock::now() : Monitor::Clock::time_point();
        blaming(*(*work).node, [&] { run_lone_task(work); });
        if (watch_.is_tracing()) watch_.record(*(*work).node, *(*work).device, begin);
      }
    }
  }

  static void blaming(const Node& node, absl::FunctionRef<void()> action) {
    try {
      action();
    } catch (...) {
      throw node.blame(current_error());
    }
  }

  void run_region(Work work) {
    const Task& task = *work;
    if (!task.region) return finish(work, {});
    finish(work, call_region(*task.region, task, work.frame->slots));
  }

  Results<Tensor> call_region(const Region& region, const Task& task, std::span<const Tensor> slots) {
    Region::Inputs inputs;
    for (const Operand& input : task.inputs) inputs.push_back(input.variable != nullptr ? nullptr : &slots[input.slot]);
    return region.run(inputs, watch_);
  }

  void run_lone_task(Work work) {
    const Task& task = *work;
    Frame& frame = *work.frame;
    switch (task.kind) {
      case Kind::kKernel: {
        KernelCall call(*task.node, inputs_of(work), environment_, cancellation_, watch_);
        return finish(work, call.accept((*task.kernel)(call)));
      }
      case Kind::kBlockingKernel: return start_blocking_call(work);
      case Kind::kBranch:
        frame.is_dead[work.task] = truth_of(value_of(frame, task.inputs[0])) != task.taken_if;
        return finish(work, {});
      case Kind::kMerge:
        for (int i = 0; i < std::ssize(task.merge_gates); ++i) {
          if (frame.is_dead[task.merge_gates[i]]) continue;
          if (task.outputs.empty()) return finish(work, {});  // A ControlTrigger.
          const bool wants_index = frame.plan.use_counts[task.outputs[1]] > 0;
          const Tensor value =
              task.inputs.empty() ? Tensor() : value_of(frame, task.inputs[i]);  // If nothing reads it.
          return finish(work, std::vector{value, wants_index ? Tensor::scalar(i) : Tensor()});
        }
        frame.is_dead[work.task] = true;
        return finish(work, {});
      case Kind::kLoop: return start_loop(work);
      case Kind::kSend: return finish(work, value_of(frame, task.inputs[0]));
      case Kind::kRecv: return finish(work, task.device->receive(value_of(frame, task.inputs[0]), *task.sender));
      default: throw internal_error("A task has no work");
    }
  }

  void finish(Work work, Results<Tensor> outputs) {
    const Task& task = *work;
    Frame& frame = *work.frame;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (frame.uses_left[task.outputs[i]] > 0) frame.slots[task.outputs[i]] = std::move(outputs[i]);
    }
    for (const Operand& input : task.inputs) {
      if (input.slot >= 0 && --frame.uses_left[input.slot] == 0) frame.slots[input.slot] = {};
    }
    for (const auto& [successor, dies_too] : task.successors) {
      if (dies_too && frame.is_dead[work.task]) frame.is_dead[successor] = true;
      if (--frame.waiting[successor] == 0) ready_.push_back({&frame, successor});
    }
    if (--frame.unfinished == 0) ready_.push_back({&frame, kNoTask});
  }

  static Tensor value_of(const Frame& frame, const Operand& operand) {
    if (operand.variable != nullptr) return operand.variable->lend();
    return operand.constant ? operand.constant : frame.slots[operand.slot];
  }

  static Results<Tensor> inputs_of(Work work) {
    Results<Tensor> inputs;
    for (const Operand& input : (*work).inputs) inputs.push_back(value_of(*work.frame, input));
    return inputs;
  }

  static Tensor fetched(const Frame& frame, const Plan::Fetch& fetch) {
    Tensor result;
    blaming(*fetch.output.node, [&] {
      if (fetch.gate != kNoTask && frame.is_dead[fetch.gate]) {
        throw invalid_argument("Tensor {} has no value, because its branch was not taken", fetch.output.name());
      }
      result = value_of(frame, fetch.operand);
    });
    return result;
  }

  // Loops.

  void start_loop(Work work) {
    std::unique_ptr<RunningLoop>& loop = loops_[{work.frame, work.task}];
    if (!loop) loop = std::make_unique<RunningLoop>(work);
    for (const Operand& input : (*work).inputs) {
      loop->values.push_back(input.variable != nullptr ? Tensor() : value_of(*work.frame, input));
    }
    loop->may_run_in_place = (*work).loop->in_place != nullptr;
    start(loop->cond, loop->values);
  }

  void advance(RunningLoop& loop, const Frame& ended) {
    const std::vector<Plan::Fetch>& fetches = ended.plan.fetches;
    const std::vector<int>& changing = (*loop.owner).loop->changing;
    for (size_t i = 0; i + 1 < fetches.size(); ++i) loop.values[changing[i]] = fetched(ended, fetches[i]);
    bool goes_on = false;
    blaming(*(*loop.owner).node, [&] { goes_on = truth_of(fetched(ended, fetches.back())); });
    goes_on ? iterate(loop) : end_loop(loop);
  }

  void iterate(RunningLoop& loop) {
    const LoopPlan& plan = *(*loop.owner).loop;
    if (loop.may_run_in_place) {
      for (int index : plan.changing) {
        if (!loop.values[index].is_sole_owner()) loop.values[index] = loop.values[index].clone();
      }
      const Results<Tensor> test = call_region(*plan.in_place, plan.body->tasks.front(), loop.values);
      if (!test.empty())
        return truth_of(test.front()) ? ready_.push_back({&loop.body, kNextIterations}) : end_loop(loop);
      loop.may_run_in_place = false;
    }
    start(loop.body, loop.values);
  }

  void end_loop(RunningLoop& loop) { finish(loop.owner, std::exchange(loop.values, {})); }

  // Blocking kernels.

  void start_blocking_call(Work work) {
    const Task& task = *work;
    Results<Tensor> inputs = inputs_of(work);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (task.inputs[i].variable != nullptr) inputs[i] = inputs[i].owned();
    }
    if (!mailbox_) mailbox_ = std::make_shared<Mailbox>();
    const auto entry =
        blocked_.insert(blocked_.end(), {work, {*task.node, std::move(inputs), environment_, cancellation_, watch_}});
    try {
      task.node->op().blocking_kernel()(
          entry->call, [entry, mailbox = mailbox_](Results<Tensor> outputs, std::optional<Error> error) {
            const std::lock_guard lock(mailbox->mutex);
            entry->outputs = std::move(outputs);
            entry->error = std::move(error);
            mailbox->completed.push_back(entry);
            mailbox->arrived.notify_one();
          });
    } catch (...) {
      blocked_.erase(entry);
      throw;
    }
  }

  std::vector<std::list<BlockedCall>::iterator> take_completions(StepWatch::Clock::time_point until) {
    std::unique_lock lock(mailbox_->mutex);
    if (until != StepWatch::Clock::time_point())
      mailbox_->arrived.wait_until(lock, until, [&] { return !mailbox_->completed.empty(); });
    return std::exchange(mailbox_->completed, {});
  }

  void resume_blocked_calls() {
    std::list<BlockedCall> completed;
    for (const auto& entry : take_completions(ready_.empty() ? watch_.next_poll() : StepWatch::Clock::time_point())) {
      completed.splice(completed.end(), blocked_, entry);
    }
    for (BlockedCall& blocked : completed) resume(blocked);
  }

  void resume(BlockedCall& blocked) {
    if (blocked.error) throw blocked.call.node().blame(*blocked.error);
    blaming(blocked.call.node(), [&] { finish(blocked.work, blocked.call.accept(std::move(blocked.outputs))); });
  }

  std::list<BlockedCall> cancel_blocked_calls(Error reason) {
    cancellation_.cancel(std::move(reason));
    std::list<BlockedCall> answered;
    while (!blocked_.empty()) {
      for (const auto& entry : take_completions(StepWatch::Clock::now() + std::chrono::hours(1))) {
        answered.splice(answered.end(), blocked_, entry);
      }
    }
    return answered;
  }

  Environment& environment_;
  StepWatch& watch_;
  Cancellation cancellation_;
  absl::InlinedVector<Work, 8> ready_;
  absl::flat_hash_map<std::pair<Frame*, int>, std::unique_ptr<RunningLoop>> loops_;
  std::list<BlockedCall> blocked_;
  std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace

std::vector<Tensor> execute(const Plan& plan, std::span<const Tensor> feeds, StepWatch& watch) {
  const FlushDenormals flush;
  return Executor(*plan.environment, watch).run(plan, feeds);
}

}  // namespace tensormill
