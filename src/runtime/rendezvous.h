// How the parties to one run of a plan, each in its own process, hand each other results. Party 0 is the session's own
// process, and party i + 1 runs the plan's share i. Only the step's thread calls it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "runtime/step_watch.h"

namespace tensormill {

// Finishes the kRecv task that stands, in the receiver's plan, for a task of the sender's.
struct Transfer {
  int task = 0;
  bool is_dead = false;
  std::vector<Tensor> tensors;
};

class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  // From now on any thread calls `wake` when receive() may have something to give or to throw.
  virtual void listen(std::function<void()> wake) = 0;

  // Transfers wait for flush(), so that those for one party travel together. A loan's tensor is a variable's own.
  virtual void send(int party, const Transfer& transfer, bool is_loan) = 0;
  virtual void flush(StepWatch& watch) = 0;

  // Returns once the variables that were lent may change again.
  virtual void await_loans(StepWatch& watch) = 0;

  // What has arrived, without waiting. Throws if another party has failed or is lost.
  virtual std::vector<Transfer> receive() = 0;

  // The names of the parties that have yet to finish, if this one knows.
  virtual std::string unfinished() const = 0;

  // Ends the run everywhere, and gives what arrived meanwhile.
  virtual std::vector<Transfer> abort(const Error& reason) = 0;
};

}  // namespace tensormill
