#include "runtime/device_formula.h"

#include <algorithm>

#include "base/counters.h"
#include "base/tensor_rows.h"
#include "compiler/builder.h"
#include "runtime/kernel_call.h"

namespace tensormill {

Tensor compute_on_device(KernelContext& op, std::string_view name, std::span<const Tensor> inputs, const Dims& dims,
                         DType dtype, Formula formula) {
  Environment& environment = dynamic_cast<KernelCall&>(op).environment();
  Tensor result(dtype, dims, first_device_memory(inputs));
  Device& device = **std::ranges::find(environment.devices, result.memory(), &Device::memory);
  std::string key = fmt::format("{} {} {}", name, device.name().index.value_or(0), to_string(dims));
  std::vector<const Tensor*> arguments;
  for (const Tensor& input : inputs) {
    key += fmt::format(" {}{}", to_string(input.dtype()), to_string(input.dims()));
    arguments.push_back(&input);
  }
  const auto executable = environment.formulas.get(key, [&] {
    ++counters().bindings;
    ir::Builder builder;
    std::vector<ir::Value> values;
    for (const Tensor& input : inputs) values.push_back(builder.input(input.dtype(), input.dims()));
    const ir::Value output = formula(values);
    return environment.compile(std::move(builder).finish({&output, 1}), device);
  });
  const Tensor* const output = &result;
  executable->run(arguments, {&output, 1}, {[] {}});
  return result;
}

}  // namespace tensormill
