// A Function that a kernel calls, in its own step or later, from any thread and from several at once. It must not
// outlive its session, so whatever keeps one belongs among the session's resources.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "graph/op_contexts.h"
#include "runtime/step_watch.h"

namespace tensormill {

struct Plan;

class Callable {
 public:
  // The function in an attribute of the kernel's node. `captured` are its last arguments in every call.
  Callable(KernelContext& op, std::string_view attr, std::span<const Tensor> captured);

  // The results are on the host, and never borrowed. The watch can end the call.
  std::vector<Tensor> operator()(std::vector<Tensor> arguments, StepWatch& watch) const;

  // Whether it has effects, or may give other results for the same arguments.
  bool is_stateful() const { return is_stateful_; }

 private:
  std::shared_ptr<const Plan> plan_;
  std::vector<Tensor> captured_;
  bool is_stateful_;
};

// The watch of a kernel's step, which a kernel that takes long must poll.
StepWatch& watch_of(KernelContext& op);

}  // namespace tensormill
