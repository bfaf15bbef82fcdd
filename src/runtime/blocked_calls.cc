#include "runtime/blocked_calls.h"

#include <condition_variable>
#include <mutex>

namespace tensormill::execution {

BlockedCall::BlockedCall(Work work, Results<Tensor> inputs, Environment& environment, Cancellation& cancellation,
                         StepWatch& watch)
    : work(work),
      inputs(std::move(inputs)),
      call(*(*work).node, this->inputs, check, environment, cancellation, watch) {
  check.run(call.node(), this->inputs);
}

// Shared with the completions, since one may still be unlocking it as the step ends.
struct BlockedCalls::Mailbox {
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<std::list<BlockedCall>::iterator> answered;
  bool is_woken = false;
};

const std::shared_ptr<BlockedCalls::Mailbox>& BlockedCalls::mailbox() {
  if (!mailbox_) mailbox_ = std::make_shared<Mailbox>();
  return mailbox_;
}

void BlockedCalls::start(Work work, Environment& environment, Cancellation& cancellation, StepWatch& watch) {
  const Task& task = *work;
  Results<Tensor> inputs;
  for (const Operand& input : task.inputs) {
    const Tensor value = value_of(*work.frame, input).on_host();
    inputs.push_back(input.variable != nullptr ? value.owned() : value);
  }
  const auto entry = calls_.emplace(calls_.end(), work, std::move(inputs), environment, cancellation, watch);
  try {
    task.node->op().blocking_kernel()(
        entry->call, [entry, mailbox = mailbox()](Results<Tensor> outputs, std::optional<Error> error) {
          const std::lock_guard lock(mailbox->mutex);
          entry->outputs = std::move(outputs);
          entry->error = std::move(error);
          mailbox->answered.push_back(entry);
          mailbox->arrived.notify_one();
        });
  } catch (...) {
    calls_.erase(entry);
    throw;
  }
}

std::function<void()> BlockedCalls::waker() {
  return [mailbox = mailbox()] {
    {
      const std::lock_guard lock(mailbox->mutex);
      mailbox->is_woken = true;
    }
    mailbox->arrived.notify_one();
  };
}

std::list<BlockedCall> BlockedCalls::take_answered(std::optional<StepWatch::Clock::time_point> until) {
  Mailbox& box = *mailbox();
  std::unique_lock lock(box.mutex);
  if (until) box.arrived.wait_until(lock, *until, [&] { return !box.answered.empty() || box.is_woken; });
  box.is_woken = false;
  std::list<BlockedCall> taken;
  for (const auto& entry : box.answered) taken.splice(taken.end(), calls_, entry);
  box.answered.clear();
  return taken;
}

std::list<BlockedCall> BlockedCalls::take_all() {
  std::list<BlockedCall> taken;
  while (!empty()) taken.splice(taken.end(), take_answered(StepWatch::Clock::now() + std::chrono::hours(1)));
  return taken;
}

}  // namespace tensormill::execution
