// State under a lock, and the kernels that wait for it to change, holding no thread. Any thread may call it.
#pragma once

#include <list>

#include "base/cancellation.h"
#include "graph/op_contexts.h"

namespace tensormill::ops {

using Outcome = std::optional<Results<Tensor>>;

class MeetingPoint : public Object, public std::enable_shared_from_this<MeetingPoint> {
 public:
  // Runs under the lock, and gives the kernel's outputs, or nothing to go on waiting.
  using Attempt = std::function<Outcome()>;

  void wait(KernelContext& op, Completion complete, Attempt attempt) {
    change([&] {
      const auto token = op.cancellation().subscribe([self = shared_from_this()] { self->change([] {}); });
      waiters_.push_back({std::move(attempt), std::move(complete), &op.cancellation(), token.value_or(-1)});
    });
  }

  // Runs `action` under the lock, and then lets the waiters try again, the earliest first.
  void change(const std::function<void()>& action) {
    std::list<Waiter> finished;
    {
      const std::lock_guard lock(mutex_);
      action();
      for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
        const bool is_over = waiter->is_over();
        if (is_over) finished.splice(finished.end(), waiters_, waiter);
        waiter = is_over ? waiters_.begin() : std::next(waiter);  // It may have made way for an earlier one.
      }
    }
    for (Waiter& waiter : finished) {
      waiter.cancellation->unsubscribe(waiter.token);
      waiter.complete(std::move(waiter.outputs).value_or(Results<Tensor>()), std::move(waiter.error));
    }
  }

 private:
  struct Waiter {
    bool is_over() {
      try {
        if (cancellation->is_cancelled()) throw cancellation->reason();
        outputs = attempt();
      } catch (...) {
        error = current_error();
      }
      return outputs || error;
    }

    Attempt attempt;
    Completion complete;
    Cancellation* cancellation;
    Cancellation::Token token;
    Outcome outputs;
    std::optional<Error> error;
  };

  std::mutex mutex_;
  std::list<Waiter> waiters_;
};

}  // namespace tensormill::ops
