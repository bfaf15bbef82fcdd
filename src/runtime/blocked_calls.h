// The blocking kernels that a step has started, and its wait for them. For the step's own thread: other threads only
// leave their answers in a mailbox.
#pragma once

#include <functional>
#include <list>

#include "runtime/frame.h"

namespace tensormill::execution {

struct BlockedCall {
  BlockedCall(Work work, Results<Tensor> inputs, Environment& environment, Cancellation& cancellation,
              StepWatch& watch);

  Work work;
  Results<Tensor> inputs;
  ShapeCheck check;
  KernelCall call;
  Results<Tensor> outputs;
  std::optional<Error> error;
};

class BlockedCalls {
 public:
  bool empty() const { return calls_.empty(); }

  void start(Work work, Environment& environment, Cancellation& cancellation, StepWatch& watch);

  // For any thread to call, even after the step. It ends the wait in take_answered().
  std::function<void()> waker();

  // If there are none yet, it waits for one until then.
  std::list<BlockedCall> take_answered(std::optional<StepWatch::Clock::time_point> until);
  std::list<BlockedCall> take_all();  // Once they are cancelled.

 private:
  struct Mailbox;

  const std::shared_ptr<Mailbox>& mailbox();

  std::list<BlockedCall> calls_;
  std::shared_ptr<Mailbox> mailbox_;  // Most steps never need one.
};

}  // namespace tensormill::execution
