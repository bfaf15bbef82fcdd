// Cutting a tensor along its first axis, and joining such parts. Results are copies, never borrowed. They are on the
// host only if all that they are made of is.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/tensor.h"

namespace tensormill {

// That of the first tensor that is not on the host, or null.
DeviceMemory* first_device_memory(std::span<const Tensor> tensors);

// The rank must be at least one, and the rows in range.
Tensor copy_rows(const Tensor& tensor, int64_t first, int64_t count);
std::vector<Tensor> unstack(const Tensor& tensor);

// Runs of rows with these lengths. Throws unless they add up.
std::vector<Tensor> split_rows(const Tensor& tensor, const Dims& lengths);

// A tensor whose elements are those of `parts`, in order. The sizes must add up.
Tensor join(DType dtype, Dims dims, std::span<const Tensor> parts);

// Every row must have `row_dims`.
Tensor stack(DType dtype, Dims row_dims, std::span<const Tensor> rows);

}  // namespace tensormill
