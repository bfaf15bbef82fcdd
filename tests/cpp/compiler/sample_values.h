// Values to test compiled code on, and how near to the scalar evaluator its results must be.
#pragma once

#include <array>
#include <vector>

#include "base/tensor.h"
#include "compiler/scalar_function.h"

namespace tensormill {

// Those that kernels take.
inline constexpr DType kDTypes[] = {DType::kBool,     DType::kInt8,    DType::kInt16,  DType::kInt32,  DType::kInt64,
                                    DType::kUInt8,    DType::kUInt16,  DType::kUInt32, DType::kUInt64, DType::kFloat16,
                                    DType::kBFloat16, DType::kFloat32, DType::kFloat64};

template <typename T>
Tensor converted(const std::vector<T>& values, DType dtype) {
  return ir::apply(ir::Fn::kCast, dtype, std::array{Tensor::borrow(dtype_of<T>, {std::ssize(values)}, values.data())});
}

// Seeded whole numbers from `low` to `high`, on which sums are exact in any order.
Tensor random_integers(DType dtype, int64_t size, int low, int high);

// Both zeros, the ends of the range, ties, and the places where functions overflow.
Tensor extreme_values(DType dtype);

// Zero for a function that is exact.
int ulps_for(ir::Fn fn);

// Whether element i is the same in both, or a float within `ulps`, or NaN in both.
bool agrees(const Tensor& actual, const Tensor& expected, int64_t i, uint64_t ulps);

}  // namespace tensormill
