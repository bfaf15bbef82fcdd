// The dataflow executor. Its invariants:
//  - A task starts once all its predecessors have finished, and finishes exactly once. A dead task finishes at once.
//  - Nothing waits on the thread's stack. A blocking kernel or a loop starts, and finishes later; meanwhile all other
//    ready tasks run, in turn. So an enqueue in one loop can release a dequeue in another.
//  - Only the step's own thread touches its frames. Other threads only answer its blocked calls.
//  - After an error no task starts, and the step ends when every blocking kernel has answered the cancellation.
//  - In a cluster, what other parties wait for leaves before the next computation starts, and before any wait.
#include "runtime/executor.h"

#include <algorithm>

#include "base/denormals.h"
#include "runtime/blocked_calls.h"
#include "runtime/cluster.h"

namespace tensormill {
namespace {

using namespace execution;
using Kind = Vertex::Kind;

// It grows whenever a variable changes that hoisted tasks read. Only another step can do that.
uint64_t hoisted_revision(const Plan& plan) {
  uint64_t total = 0;
  for (Variable* variable : plan.hoisted_reads) total += variable->revision();
  return total;
}

void bring_to_host(Tensor& tensor) {
  if (tensor.memory() != nullptr) tensor = tensor.on_host();
}

bool truth_of(const Tensor& predicate) {
  if (predicate.size() != 1)
    throw invalid_argument("A predicate must be a scalar, but has shape {}", to_string(predicate.dims()));
  return (predicate.memory() == nullptr ? predicate.number() : predicate.on_host().number()) != 0;
}

class Executor {
 public:
  Executor(Environment& environment, StepWatch& watch) : environment_(environment), watch_(watch) {}

  std::vector<Tensor> run(const Plan& plan, std::span<const Tensor> feeds,
                          std::shared_ptr<Rendezvous> rendezvous = {}) {
    Frame root(plan);
    try {
      for (size_t i = 0; i < feeds.size(); ++i) {
        if (plan.use_counts[i] > 0) root.slots[i] = feeds[i];
      }
      start(root);
      if (rendezvous) open(root, std::move(rendezvous));
      while (root.unfinished > 0) {
        run_ready_tasks();
        if (!exchanging_.empty() && root.unfinished > 0) {
          exchange();
        } else if (!blocked_.empty()) {
          resume_blocked_calls();
        }
        if (root.unfinished > 0) watch_.poll();
      }
    } catch (...) {
      cancellation_.cancel(current_error());
      std::list<BlockedCall> answered = blocked_.take_all();
      const bool is_late = cancellation_.reason().code() == Code::kDeadlineExceeded;
      const std::string awaited = abort_exchanges(root, is_late);
      if (!is_late) throw;
      // A dequeue may have been served just as time ran out. If that ends the step, its element must not be lost.
      for (BlockedCall& blocked : answered) {
        if (!blocked.error) resume(blocked);
      }
      if (root.unfinished > 0 && awaited.empty()) throw;
      if (root.unfinished > 0) throw deadline_exceeded("{}: it was waiting for {}", current_error().what(), awaited);
    }

    std::vector<Tensor> results;
    results.reserve(plan.fetches.size());
    for (const Plan::Fetch& fetch : plan.fetches) {
      Tensor result = fetched(root, fetch);
      if (result.memory() != nullptr) blaming(*fetch.output.node, [&] { bring_to_host(result); });
      results.push_back(result.owned());
    }
    return results;
  }

 private:
  // Its feeds are in their slots.
  void start(Frame& frame) {
    const Plan& plan = frame.plan;
    frame.uses_left.assign(plan.use_counts.begin(), plan.use_counts.end());
    frame.waiting.assign(plan.predecessor_counts.begin(), plan.predecessor_counts.end());
    frame.is_dead.assign(plan.tasks.size(), false);
    frame.unfinished = plan.tasks.size();
    for (int task = 0; task < std::ssize(plan.tasks); ++task) {
      if (frame.waiting[task] == 0) ready_.push_back({&frame, task});
    }
    if (plan.tasks.empty()) ready_.push_back({&frame, kNoTask});
    if (!plan.shares.empty()) open(frame, environment_.cluster->start(plan, watch_));
  }

  void run_ready_tasks() {
    running_.swap(ready_);
    ready_.clear();
    for (const Work& work : running_) {
      if (!exchanging_.empty()) send_before(work);
      if (work.task == kNoTask) {
        if (work.frame->loop != nullptr) advance(*work.frame->loop, *work.frame);
      } else if (work.task == kNextIterations) {
        iterate(*work.frame->loop);
      } else if (work.frame->is_dead[work.task]) {
        finish(work, {});
      } else if (const Results<Tensor>* results = kept_results(work)) {
        hand_on(work, Results<Tensor>(*results));
      } else if ((*work).kind == Kind::kLowered) {
        run_region(work);
      } else {
        const auto begin = watch_.is_tracing() ? Monitor::Clock::now() : Monitor::Clock::time_point();
        blaming(*(*work).node, [&] { run_lone_task(work); });
        if (watch_.is_tracing()) watch_.record(*(*work).node, *(*work).device, begin);
      }
    }
  }

  static const Results<Tensor>* kept_results(Work work) {
    if (!(*work).is_hoisted || work.frame->hoisted_revision != hoisted_revision(work.frame->plan)) return nullptr;
    const std::optional<Results<Tensor>>& results = work.frame->memories[work.task].results;
    return results ? &*results : nullptr;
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
    Region::Inputs inputs;
    for (const Operand& input : task.inputs) {
      inputs.push_back(input.variable != nullptr ? nullptr : &work.frame->slots[input.slot]);
    }
    Lanes::Lease none;
    finish(work, task.region->run(inputs, work.frame->loop != nullptr ? work.frame->memories[work.task].lease : none,
                                  watch_));
  }

  void run_lone_task(Work work) {
    const Task& task = *work;
    Frame& frame = *work.frame;
    switch (task.kind) {
      case Kind::kKernel: return run_kernel(work);
      case Kind::kBlockingKernel: return blocked_.start(work, environment_, cancellation_, watch_);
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
      case Kind::kRecv: return finish(work, value_of(frame, task.inputs[0]).in(task.device->memory()));
      default: throw internal_error("A task has no work");
    }
  }

  void run_kernel(Work work) {
    const Task& task = *work;
    absl::InlinedVector<Tensor, 4> inputs;
    for (const Operand& input : task.inputs) {
      inputs.push_back(take(*work.frame, input));
      if (!input.is_held) bring_to_host(inputs.back());
    }
    ShapeCheck only_check;
    ShapeCheck& check = work.frame->loop != nullptr ? work.frame->memories[work.task].check : only_check;
    check.run(*task.node, inputs);
    KernelCall call(*task.node, inputs, check, environment_, cancellation_, watch_);
    Results<Tensor> outputs = (*task.kernel)(call);
    call.accept({outputs.data(), outputs.size()});
    finish(work, std::move(outputs));
  }

  void finish(Work work, Results<Tensor>&& outputs) {
    if ((*work).is_hoisted && !work.frame->is_dead[work.task]) {
      for (size_t i = 0; i < outputs.size(); ++i)
        settle(outputs[i], work.frame->plan, (*work).outputs[i], *(*work).node);
      work.frame->memories[work.task].results = outputs;
    }
    hand_on(work, std::move(outputs));
  }

  // Moves a value that all iterations will read to where they read it.
  static void settle(Tensor& value, const Plan& body, int slot, const Node& node) {
    if (!body.readers.empty() && value) blaming(node, [&] { value = body.readers[slot].settled(value); });
  }

  void hand_on(Work work, Results<Tensor>&& outputs) {
    const Task& task = *work;
    Frame& frame = *work.frame;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (frame.uses_left[task.outputs[i]] > 0) frame.slots[task.outputs[i]] = std::move(outputs[i]);
    }
    if (!task.sends.empty()) send_results(work);
    for (const Operand& input : task.inputs) {
      if (input.slot >= 0 && --frame.uses_left[input.slot] == 0) frame.slots[input.slot] = {};
    }
    for (const auto& [successor, dies_too] : task.successors) {
      if (dies_too && frame.is_dead[work.task]) frame.is_dead[successor] = true;
      if (--frame.waiting[successor] == 0) ready_.push_back({&frame, successor});
    }
    if (--frame.unfinished == 0) ready_.push_back({&frame, kNoTask});
  }

  static Tensor fetched(Frame& frame, const Plan::Fetch& fetch) {
    Tensor result;
    blaming(*fetch.output.node, [&] {
      if (fetch.gate != kNoTask && frame.is_dead[fetch.gate]) {
        throw invalid_argument("Tensor {} has no value, because its branch was not taken", fetch.output.name());
      }
      result = take(frame, fetch.operand);
    });
    if (fetch.operand.slot >= 0) --frame.uses_left[fetch.operand.slot];
    return result;
  }

  // Loops.

  // A loop takes its inputs over, so that a gradient frees the history as it goes back through it.
  void start_loop(Work work) {
    std::unique_ptr<RunningLoop>& loop = loops_[{work.frame, work.task}];
    if (!loop) loop = std::make_unique<RunningLoop>(work);
    for (const Operand& input : (*work).inputs) {
      loop->values.push_back(input.variable != nullptr ? Tensor() : take(*work.frame, input));
    }
    loop->may_run_in_place = (*work).loop->in_place != nullptr;
    loop->has_iterated = false;
    lend_values(*loop, loop->cond);
    start(loop->cond);
  }

  static void lend_values(const RunningLoop& loop, Frame& frame) {
    for (size_t i = 0; i < loop.values.size(); ++i) {
      if (frame.plan.use_counts[i] > 0 && loop.values[i]) frame.slots[i] = loop.values[i];
    }
  }

  void advance(RunningLoop& loop, Frame& ended) {
    const std::vector<Plan::Fetch>& fetches = ended.plan.fetches;
    const std::vector<int>& changing = (*loop.owner).loop->changing;
    for (size_t i = 0; i + 1 < fetches.size(); ++i) loop.values[changing[i]] = fetched(ended, fetches[i]);
    bool goes_on = false;
    blaming(*(*loop.owner).node, [&] { goes_on = truth_of(fetched(ended, fetches.back())); });
    goes_on ? iterate(loop) : end_loop(loop);
  }

  void iterate(RunningLoop& loop) {
    Frame& body = loop.body;
    if (!std::exchange(loop.has_iterated, true)) settle_invariants(loop);
    if (const uint64_t revision = hoisted_revision(body.plan);
        std::exchange(body.hoisted_revision, revision) != revision) {
      forget_invariants(body);
    }
    if (loop.may_run_in_place && iterate_in_place(loop)) return;
    for (int index : (*loop.owner).loop->changing) {
      Tensor value = std::exchange(loop.values[index], {});
      if (body.plan.use_counts[index] > 0) body.slots[index] = std::move(value);
    }
    lend_values(loop, body);
    start(body);
  }

  static void settle_invariants(RunningLoop& loop) {
    const Task& task = *loop.owner;
    for (int slot = 0; slot < std::ssize(loop.values); ++slot) {
      if (!std::ranges::binary_search(task.loop->changing, slot))
        settle(loop.values[slot], loop.body.plan, slot, *task.node);
    }
  }

  bool iterate_in_place(RunningLoop& loop) {
    const LoopPlan& plan = *(*loop.owner).loop;
    absl::InlinedVector<const Tensor*, 32> slots(loop.body.slots.size());
    for (size_t i = 0; i < loop.values.size(); ++i) slots[i] = &loop.values[i];
    for (int task = 0; task < std::ssize(plan.body->tasks); ++task) {
      if (!plan.body->tasks[task].is_hoisted) continue;
      const Results<Tensor>* results = kept_results({&loop.body, task});
      if (results == nullptr) return false;
      for (size_t i = 0; i < results->size(); ++i) slots[plan.body->tasks[task].outputs[i]] = &(*results)[i];
    }
    blaming(*(*loop.owner).node, [&] {
      DeviceMemory* const memory = plan.in_place->recipe().device->memory();
      for (int index : plan.changing) loop.values[index] = writable_in(memory, loop.values[index]);
    });
    Region::Inputs inputs;
    for (const Operand& input : plan.body->first_repeated_task().inputs) {
      inputs.push_back(input.variable != nullptr ? nullptr : slots[input.slot]);
    }
    const Results<Tensor> test = plan.in_place->run(inputs, loop.body.in_place_lease, watch_);
    loop.may_run_in_place = !test.empty();
    if (test.empty()) return false;
    truth_of(test.front()) ? ready_.push_back({&loop.body, kNextIterations}) : end_loop(loop);
    return true;
  }

  static void forget_invariants(Frame& frame) {
    for (TaskMemory& memory : frame.memories) {
      memory.results.reset();
      memory.lease.reset();
    }
    frame.in_place_lease.reset();
  }

  void end_loop(RunningLoop& loop) {
    forget_invariants(loop.body);
    finish(loop.owner, std::exchange(loop.values, {}));
  }

  // Other parties.

  void open(Frame& frame, std::shared_ptr<Rendezvous> rendezvous) {
    if (!first_rendezvous_) first_rendezvous_ = rendezvous;
    frame.rendezvous = std::move(rendezvous);
    exchanging_.push_back(&frame);
    frame.rendezvous->listen(blocked_.waker());
    accept(frame, frame.rendezvous->receive());
  }

  void send_results(Work work) {
    Frame& frame = *work.frame;
    for (const auto& [party, task, slots] : (*work).sends) {
      Transfer transfer{task, frame.is_dead[work.task]};
      for (const int slot : slots) {
        const Tensor& value = frame.slots[slot];
        // A feed may be gone before it has travelled.
        if (!transfer.is_dead) transfer.tensors.push_back((*work).is_loan() ? value : value.owned());
        if (--frame.uses_left[slot] == 0) frame.slots[slot] = {};
      }
      frame.rendezvous->send(party, transfer, (*work).is_loan());
    }
  }

  void send_before(Work work) {
    if (work.task == kNoTask && work.frame->rendezvous) {
      std::erase(exchanging_, work.frame);
      work.frame->rendezvous.reset();
    }
    if (work.task == kNextIterations) flush();
    if (work.task < 0) return;
    const bool is_quick = (*work).kind == Kind::kSend || ((*work).kind == Kind::kLowered && !(*work).region);
    if (!is_quick || (*work).follows_loan) flush();
    if ((*work).follows_loan) work.frame->rendezvous->await_loans(watch_);
  }

  void flush() {
    for (const Frame* frame : exchanging_) frame->rendezvous->flush(watch_);
  }

  void exchange() {
    if (ready_.empty()) flush();
    resume_blocked_calls();
    for (Frame* frame : exchanging_) accept(*frame, frame->rendezvous->receive());
  }

  void accept(Frame& frame, std::vector<Transfer> transfers) {
    for (auto& [task, is_dead, tensors] : transfers) {
      const bool is_awaited = task >= 0 && task < std::ssize(frame.plan.tasks) && frame.waiting[task] == 1 &&
                              frame.plan.tasks[task].kind == Kind::kRecv && frame.plan.tasks[task].inputs.empty();
      if (!is_awaited || tensors.size() != (is_dead ? 0 : frame.plan.tasks[task].outputs.size())) {
        throw internal_error("Another task has sent what this step does not expect");
      }
      frame.waiting[task] = 0;
      frame.is_dead[task] = is_dead;
      Results<Tensor> outputs;
      for (Tensor& tensor : tensors) outputs.push_back(std::move(tensor));
      hand_on({&frame, task}, std::move(outputs));
    }
  }

  // Gives the names of the parties that had not finished. What they had sent the step may still complete it.
  std::string abort_exchanges(Frame& root, bool keeps_last) {
    std::string awaited;
    for (Frame* frame : exchanging_) {
      if (awaited.empty()) awaited = frame->rendezvous->unfinished();
      std::vector<Transfer> last = frame->rendezvous->abort(cancellation_.reason());
      if (keeps_last && frame == &root) accept(root, std::move(last));
    }
    return awaited;
  }

  // Blocking kernels.

  void resume_blocked_calls() {
    const auto until = ready_.empty() ? std::optional(watch_.next_poll()) : std::nullopt;
    for (BlockedCall& blocked : blocked_.take_answered(until)) resume(blocked);
  }

  void resume(BlockedCall& blocked) {
    if (blocked.error) throw blocked.call.node().blame(*blocked.error);
    blaming(blocked.call.node(), [&] { blocked.call.accept({blocked.outputs.data(), blocked.outputs.size()}); });
    finish(blocked.work, std::move(blocked.outputs));
  }

  Environment& environment_;
  StepWatch& watch_;
  Cancellation cancellation_;
  absl::InlinedVector<Work, 8> ready_;
  absl::InlinedVector<Work, 8> running_;
  absl::flat_hash_map<std::pair<Frame*, int>, std::unique_ptr<RunningLoop>> loops_;
  BlockedCalls blocked_;
  std::vector<Frame*> exchanging_;                // Those that are running, and have a rendezvous.
  std::shared_ptr<Rendezvous> first_rendezvous_;  // It keeps handles valid from one iteration to the next.
};

// Whether a step is one region on the host, whose outputs are its fetches.
bool is_lone_region(const Plan& plan) {
  if (plan.tasks.size() != 1) return false;
  const Task& task = plan.tasks.front();
  const auto is_fetched = [](int slot, const Plan::Fetch& fetch) { return fetch.operand.slot == slot; };
  return task.region && task.device->memory() == nullptr && std::ranges::equal(task.outputs, plan.fetches, is_fetched);
}

// Such a step has nothing to schedule, and a small one takes less time than setting up its frame would.
std::vector<Tensor> run_lone_region(const Task& task, std::span<const Tensor> feeds, StepWatch& watch) {
  // A variable would take over a feed that the caller alone held.
  const absl::InlinedVector<Tensor, 4> shared(feeds.begin(), feeds.end());
  Region::Inputs inputs;
  for (const Operand& input : task.inputs) inputs.push_back(input.variable != nullptr ? nullptr : &shared[input.slot]);
  Lanes::Lease none;
  Results<Tensor> outputs = task.region->run(inputs, none, watch);
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (Tensor& output : outputs) results.push_back(output.is_sole_owner() ? std::move(output) : output.owned());
  return results;
}

}  // namespace

std::vector<Tensor> execute(const Plan& plan, std::span<const Tensor> feeds, StepWatch& watch) {
  const FlushDenormals flush;
  if (is_lone_region(plan)) return run_lone_region(plan.tasks.front(), feeds, watch);
  return Executor(*plan.environment, watch).run(plan, feeds);
}

void execute_share(const Plan& plan, std::shared_ptr<Rendezvous> rendezvous, StepWatch& watch) {
  const FlushDenormals flush;
  Executor(*plan.environment, watch).run(plan, {}, std::move(rendezvous));
}

}  // namespace tensormill
