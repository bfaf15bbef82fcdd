// One call of an op's kernel: its context, and the checks on either side of it.
#pragma once

#include "base/cancellation.h"
#include "graph/op_contexts.h"
#include "runtime/environment.h"
#include "runtime/step_watch.h"

namespace tensormill {

class KernelCall final : public KernelContext {
 public:
  // Throws if the op's shape rule rejects the inputs.
  KernelCall(const Node& node, Results<Tensor> inputs, Environment& environment, Cancellation& cancellation,
             StepWatch& watch);

  std::span<const Tensor> inputs() const override { return inputs_; }
  const Shape& output_shape(int index) const override { return output_shapes_[index]; }
  Handle resource(const std::string& name, const std::function<Handle()>& create) override;
  RandomState<uint64_t> reserve_random(int64_t blocks) override;
  Cancellation& cancellation() override { return cancellation_; }
  Environment& environment() const { return environment_; }
  StepWatch& watch() const { return watch_; }

  // The kernel's outputs, checked against its signature, and safe from later changes to a variable.
  Results<Tensor> accept(Results<Tensor> outputs) const;

 private:
  Results<Tensor> inputs_;
  Results<Shape> output_shapes_;
  Environment& environment_;
  Cancellation& cancellation_;
  StepWatch& watch_;
};

}  // namespace tensormill
