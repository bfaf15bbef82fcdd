// Runs programs on the first GPU, and compares what they give with the scalar evaluator.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "compiler/builder.h"
#include "devices/device.h"

namespace tensormill::gpu {

// Throws if there is no GPU.
Device& test_device();

// The same GPU, which gives even the smallest products to its libraries.
Device& library_device();

// Whether element i is a denormal that a GPU takes for zero.
bool may_be_flushed(const Tensor& tensor, int64_t i);

// Where a run's tensors are. An input that it updates is always on the GPU.
enum class Placement {
  kDevice,
  kHost,
  kHostOutputs,  // As kDevice, but every other output is on the host and in Program::host_outputs.
};

// The tensors of one run.
class Call {
 public:
  Call(const ir::Program& program, std::span<const Tensor> inputs, Placement placement = Placement::kDevice);

  const Call& run(const Executable& executable, int most_runs = 1, std::vector<Monitor::Span>* spans = nullptr) const;

  // Copies on the host of the outputs, and then of the inputs as they are now.
  std::vector<Tensor> results() const;

 private:
  std::vector<Tensor> tensors_;
  size_t outputs_;
};

// Runs it several times, so that a recording is made and replayed, on these inputs and on their elements in reverse.
// `ulps` is how far each float output may be from the evaluator's; those past its end must be exact. Equal inputs must
// give equal bits.
testing::AssertionResult matches_evaluator(ir::Program program, const std::vector<Tensor>& inputs,
                                           Placement placement = Placement::kDevice, std::vector<int> ulps = {},
                                           Device& device = test_device());

// A program being written, with the values of its inputs.
class Case {
 public:
  ir::Value input(const Tensor& tensor);

  // Whole numbers, on which sums are exact in any order.
  ir::Value integers(DType dtype, const Dims& dims, int low = -9, int high = 9);

  void output(const ir::Value& value, int ulps = 0);
  void update(const ir::Value& input, const ir::Value& value) { updates_.push_back({input, value}); }

  ir::Builder& builder() { return builder_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }

  // Either of these ends the writing.
  ir::Program finish() { return std::move(builder_).finish(outputs_, updates_); }
  testing::AssertionResult matches(Device& device = test_device()) {
    return matches_evaluator(finish(), inputs_, Placement::kDevice, ulps_, device);
  }

 private:
  ir::Builder builder_;
  std::vector<Tensor> inputs_;
  std::vector<ir::Value> outputs_;
  std::vector<int> ulps_;
  std::vector<ir::Builder::Update> updates_;
};

}  // namespace tensormill::gpu
