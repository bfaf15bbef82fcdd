#include "runtime/kernel_call.h"

#include <algorithm>
#include <functional>

namespace tensormill {
namespace {

// A rule that reads more than this is asked every time.
constexpr int64_t kLargestRememberedValue = 64;

}  // namespace

bool ShapeCheck::holds_for(std::span<const Tensor> inputs) const {
  return has_answer_ && std::ranges::equal(inputs, input_shapes_, {}, &Tensor::dims, &Shape::dims) &&
         std::ranges::all_of(values_, [&](const auto& value) { return inputs[value.first] == value.second; });
}

void ShapeCheck::run(const Node& node, std::span<const Tensor> inputs) {
  if (holds_for(inputs)) return;
  has_answer_ = false;
  input_shapes_.clear();
  values_.clear();
  for (const Tensor& input : inputs) input_shapes_.emplace_back(input.dims());
  bool remembers_all = true;
  const auto value = [&](int index) {
    remembers_all &= inputs[index].size() <= kLargestRememberedValue;
    if (remembers_all) values_.emplace_back(index, inputs[index].owned());
    return inputs[index];
  };
  try {
    output_shapes_ = Inference(node, input_shapes_, std::cref(value)).infer();
  } catch (const Error& error) {
    throw node.blame(error, input_shapes_);
  }
  has_answer_ = remembers_all;
}

Handle KernelCall::resource(const std::string& name, const std::function<Handle()>& create) {
  return environment_.resources.object(name, create);
}

RandomState<uint64_t> KernelCall::reserve_random(int64_t blocks) {
  RandomStream& stream = environment_.resources.random_stream(node());
  return {stream.seed, stream.seed2, stream.reserve(blocks)};
}

void KernelCall::accept(std::span<Tensor> outputs) const {
  if (std::ssize(outputs) != node().output_count()) {
    throw internal_error("The kernel gave {} tensors for {} outputs", outputs.size(), node().output_count());
  }
  for (int i = 0; i < node().output_count(); ++i) {
    if (outputs[i].dtype() != node().output_dtype(i)) {
      throw invalid_argument("Output {} should be {}, but is {}", i, to_string(node().output_dtype(i)),
                             to_string(outputs[i].dtype()));
    }
    if (!output_shape(i).admits(outputs[i].dims())) {
      throw invalid_argument("Output {} should have shape {}, but has shape {}", i, to_string(output_shape(i)),
                             to_string(outputs[i].dims()));
    }
    if (!outputs[i].is_sole_owner()) outputs[i] = outputs[i].owned();
  }
  if (MeasuredShapes& measured = environment_.measured_shapes; measured.are_wanted()) {
    for (int i = 0; i < input_count(); ++i) measured.note(node().input(i), inputs_[i].dims());
    for (int i = 0; i < node().output_count(); ++i) measured.note(node(), i, outputs[i].dims());
  }
}

}  // namespace tensormill
