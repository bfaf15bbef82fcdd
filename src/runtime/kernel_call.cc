#include "runtime/kernel_call.h"

namespace tensormill {

KernelCall::KernelCall(const Node& node, Results<Tensor> inputs, Environment& environment, Cancellation& cancellation,
                       StepWatch& watch)
    : KernelContext(node),
      inputs_(std::move(inputs)),
      environment_(environment),
      cancellation_(cancellation),
      watch_(watch) {
  absl::InlinedVector<Shape, 4> shapes;
  for (const Tensor& input : inputs_) shapes.emplace_back(input.dims());
  try {
    output_shapes_ = Inference(node, shapes, [this](int index) { return inputs_[index]; }).infer();
  } catch (const Error& error) {
    throw node.blame(error, shapes);
  }
}

Handle KernelCall::resource(const std::string& name, const std::function<Handle()>& create) {
  return environment_.resources.object(name, create);
}

RandomState<uint64_t> KernelCall::reserve_random(int64_t blocks) {
  RandomStream& stream = environment_.resources.random_stream(node());
  return {stream.seed, stream.seed2, stream.reserve(blocks)};
}

Results<Tensor> KernelCall::accept(Results<Tensor> outputs) const {
  if (outputs.size() != node().output_count()) {
    throw internal_error("The kernel gave {} tensors for {} outputs", outputs.size(), node().output_count());
  }
  for (int i = 0; i < node().output_count(); ++i) {
    if (outputs[i].dtype() != node().output_dtype(i)) {
      throw invalid_argument("Output {} should be {}, but is {}", i, to_string(node().output_dtype(i)),
                             to_string(outputs[i].dtype()));
    }
    if (!output_shapes_[i].admits(outputs[i].dims())) {
      throw invalid_argument("Output {} should have shape {}, but has shape {}", i, to_string(output_shapes_[i]),
                             to_string(outputs[i].dims()));
    }
    outputs[i] = outputs[i].owned();
  }
  return outputs;
}

}  // namespace tensormill
