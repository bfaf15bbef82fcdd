#include "gpu/comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compiler/evaluator.h"
#include "compiler/sample_values.h"
#include "devices/gpu/gpu_device.h"

namespace tensormill::gpu {
namespace {

Tensor reversed(const Tensor& x) {
  if (x.size() == 0) return x;
  const ir::Layout backwards{{x.size()}, {-1}, x.size() - 1};
  const ir::Instruction read{.opcode = ir::Opcode::kRead, .dtype = x.dtype(), .size = x.size(), .detail = backwards};
  return ir::evaluate(read, {&x, 1}).reshaped(x.dims());
}

// As Call::results.
std::vector<Tensor> expected_results(const ir::Program& program, std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) input = input.clone();
  std::vector<Tensor> results = ir::evaluate(program, inputs);
  results.insert(results.end(), inputs.begin(), inputs.end());
  return results;
}

// The first difference, or nothing.
std::string compare(std::span<const Tensor> actual, std::span<const Tensor> expected, std::span<const int> ulps) {
  for (size_t k = 0; k < expected.size(); ++k) {
    if (actual[k] == expected[k]) continue;
    for (int64_t i = 0; i < expected[k].size(); ++i) {
      if (agrees(actual[k], expected[k], i, k < ulps.size() ? ulps[k] : 0)) continue;
      if (may_be_flushed(expected[k], i) && actual[k].number(i) == 0) continue;
      return fmt::format("element {} of result {} is {}, not {}", i, k, actual[k].number(i), expected[k].number(i));
    }
  }
  return "";
}

std::string run_and_compare(const ir::Program& program, const std::vector<Tensor>& inputs, Placement placement,
                            std::span<const int> ulps, Device& device) {
  std::array given{inputs, inputs};
  std::ranges::transform(inputs, given[1].begin(), reversed);
  const std::array expected{expected_results(program, given[0]), expected_results(program, given[1])};
  const auto executable = device.compile(program);

  // The first three can reuse each other's addresses. The last cannot, and is queued before the third is read.
  std::vector<std::vector<Tensor>> results;
  for (const auto& values : given) results.push_back(Call(program, values, placement).run(*executable).results());
  const std::array calls{Call(program, given[0], placement), Call(program, given[1], placement)};
  for (const Call& call : calls) call.run(*executable);
  for (const Call& call : calls) results.push_back(call.results());

  for (size_t run = 0; run < results.size(); ++run) {
    std::string difference =
        compare(results[run], run < 2 ? expected[run] : results[run - 2], run < 2 ? ulps : ulps.first(0));
    if (!difference.empty()) return fmt::format("In run {}, {}", run, difference);
  }
  return "";
}

}  // namespace

Device& test_device() {
  if (inventory().gpus.empty()) throw Error(Code::kUnavailable, inventory().why_none);
  static auto* const device = new GpuDevice(DeviceName{}, 0);
  return *device;
}

bool may_be_flushed(const Tensor& tensor, int64_t i) {
  return (tensor.dtype() == DType::kFloat32 || tensor.dtype() == DType::kBFloat16) &&
         std::fpclassify(static_cast<float>(tensor.number(i))) == FP_SUBNORMAL;
}

Device& library_device() {
  static auto* const device = new GpuDevice(test_device().name(), 0, {.largest_looped_product = 0});
  return *device;
}

Call::Call(const ir::Program& program, std::span<const Tensor> inputs, Placement placement)
    : outputs_(program.outputs.size()) {
  const auto add = [&](const Tensor& tensor, bool on_host) {
    tensors_.push_back(on_host ? tensor.clone() : tensor.in(test_device().memory()));
  };
  for (size_t i = 0; i < outputs_; ++i) {
    // Reused memory would already hold the right answer.
    const Tensor garbage(program[program.outputs[i]].dtype, {program[program.outputs[i]].size});
    std::fill_n(garbage.data<char>(), garbage.bytes(), 0x5a);
    add(garbage, placement == Placement::kHost || std::ranges::count(program.host_outputs, i) > 0);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_updated = std::ranges::count(program.updates, program.inputs[i], &ir::Program::Update::input) > 0;
    add(inputs[i], placement == Placement::kHost && !is_updated);
  }
}

const Call& Call::run(const Executable& executable, int most_runs, std::vector<Monitor::Span>* spans) const {
  std::vector<const Tensor*> pointers(tensors_.size());
  std::iota(pointers.begin(), pointers.end(), tensors_.data());
  executable.run(std::span(pointers).subspan(outputs_), std::span(pointers).first(outputs_), {[] {}, spans}, most_runs);
  return *this;
}

std::vector<Tensor> Call::results() const {
  std::vector<Tensor> results;
  // Those on the host are copied first: they must be complete before anything else waits for the GPU.
  for (const Tensor& tensor : tensors_) results.push_back(tensor.memory() == nullptr ? tensor.clone() : tensor);
  for (Tensor& result : results) result = result.on_host();
  return results;
}

testing::AssertionResult matches_evaluator(ir::Program program, const std::vector<Tensor>& inputs, Placement placement,
                                           std::vector<int> ulps, Device& device) {
  if (placement == Placement::kHostOutputs) {
    for (int i = 0; i < std::ssize(program.outputs); i += 2) program.host_outputs.push_back(i);
  }
  std::string failure;
  try {
    failure = run_and_compare(program, inputs, placement, ulps, device);
  } catch (const Error& error) {
    failure = error.what();
  }
  if (failure.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << failure << ", in\n" << to_string(program);
}

ir::Value Case::input(const Tensor& tensor) {
  inputs_.push_back(tensor);
  return builder_.input(tensor.dtype(), tensor.dims());
}

ir::Value Case::integers(DType dtype, const Dims& dims, int low, int high) {
  // The size is the seed, so each input skips a different number of values.
  const auto skipped = static_cast<int64_t>(inputs_.size());
  const Tensor tensor(dtype, dims);
  copy_elements(random_integers(dtype, tensor.size() + skipped, low, high), skipped, tensor, 0, tensor.size());
  return input(tensor);
}

void Case::output(const ir::Value& value, int ulps) {
  outputs_.push_back(value);
  ulps_.push_back(ulps);
}

}  // namespace tensormill::gpu
