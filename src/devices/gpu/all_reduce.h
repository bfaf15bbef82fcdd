// Reduces tensors that are on different GPUs of this process, and leaves the result on each. Any thread may call it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/tensor.h"
#include "compiler/scalar_function.h"

namespace tensormill::gpu {

// The tensors have one shape and dtype, and `fn` is as Team::all_reduce takes it. It waits for nothing. It gives
// nothing unless each tensor has a GPU to itself, and the driver's library can do the work.
std::optional<std::vector<Tensor>> all_reduce(ir::Fn fn, std::span<const Tensor> tensors);

}  // namespace tensormill::gpu
