// How a kernel has a formula compiled: for elements that are in a GPU's memory, or to run in vectors. Any thread may
// call it.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string_view>

#include "graph/op_contexts.h"

namespace tensormill {

using Formula = absl::FunctionRef<ir::Value(std::span<const ir::Value> inputs)>;

// Queues the formula on the GPU that has the first of the inputs that are not on the host, or else runs it on the CPU.
// A session compiles it once for each `name` and shapes of the inputs, so the name must tell all else that it depends
// on.
Tensor compute_on_device(KernelContext& op, std::string_view name, std::span<const Tensor> inputs, const Dims& dims,
                         DType dtype, Formula formula);

}  // namespace tensormill
