// One call of an op's kernel: its context, and the checks on either side of it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <span>
#include <utility>

#include "base/cancellation.h"
#include "graph/op_contexts.h"
#include "runtime/environment.h"
#include "runtime/step_watch.h"

namespace tensormill {

// The last answer of a node's shape rule, and all that it was asked, so that a loop need not ask in each iteration.
class ShapeCheck {
 public:
  // Throws if the rule rejects the inputs.
  void run(const Node& node, std::span<const Tensor> inputs);

  const Shape& output_shape(int index) const { return output_shapes_[index]; }

 private:
  bool holds_for(std::span<const Tensor> inputs) const;

  bool has_answer_ = false;
  absl::InlinedVector<Shape, 4> input_shapes_;
  absl::InlinedVector<std::pair<int, Tensor>, 1> values_;  // The inputs whose elements the rule read.
  Results<Shape> output_shapes_;
};

class KernelCall final : public KernelContext {
 public:
  // The inputs must have passed the check, and both must outlast the call.
  KernelCall(const Node& node, std::span<const Tensor> inputs, const ShapeCheck& check, Environment& environment,
             Cancellation& cancellation, StepWatch& watch)
      : KernelContext(node),
        inputs_(inputs),
        check_(check),
        environment_(environment),
        cancellation_(cancellation),
        watch_(watch) {}

  std::span<const Tensor> inputs() const override { return inputs_; }
  const Shape& output_shape(int index) const override { return check_.output_shape(index); }
  Handle resource(const std::string& name, const std::function<Handle()>& create) override;
  RandomState<uint64_t> reserve_random(int64_t blocks) override;
  Cancellation& cancellation() override { return cancellation_; }
  Environment& environment() const { return environment_; }
  StepWatch& watch() const { return watch_; }

  // Checks the kernel's outputs against its signature, and makes them safe from later changes to a variable.
  void accept(std::span<Tensor> outputs) const;

 private:
  std::span<const Tensor> inputs_;
  const ShapeCheck& check_;
  Environment& environment_;
  Cancellation& cancellation_;
  StepWatch& watch_;
};

}  // namespace tensormill
