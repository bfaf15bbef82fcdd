// Picking and combining the rows of tensors, for kernels whose indices decide a shape. The callers check the indices.
#pragma once

#include <span>

#include "base/tensor.h"

namespace tensormill::ops {

inline constexpr int64_t kNoRow = -1;

// 0, 1, ... count - 1.
Dims first_rows(int64_t count);

// The same elements and extents in another dtype.
Tensor converted(const Tensor& x, DType dtype);

// Those rows of x. kNoRow gives zeros, or empty strings.
Tensor take_rows(const Tensor& x, std::span<const int64_t> rows);

// Fills each row of a tensor of plain elements from its source, or with zeros if that is null.
void collect_rows(std::span<const char* const> sources, const Tensor& result);

enum class Reduction : uint8_t { kSum, kMean, kSqrtN, kProduct, kMin, kMax };

// A tensor of `count` rows, where row rows[i] of x goes into row targets[i]. Equal targets must be neighbours. A row
// that gets nothing is zero, or one for kProduct. Floats are combined in double precision.
Tensor reduce_rows(Reduction reduction, const Tensor& x, const Dims& rows, const Dims& targets, int64_t count);

}  // namespace tensormill::ops
