#include "ops/array/rows.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "compiler/scalar_function.h"

namespace tensormill::ops {
namespace {

Dims with_rows(Dims dims, int64_t count) {
  dims[0] = count;
  return dims;
}

// Integers wrap, and a NaN wins.
template <typename T, typename Wide>
void combine(Reduction reduction, const T* row, std::span<Wide> totals) {
  using Number = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  const auto each = [&](auto fn) {
    for (size_t i = 0; i < totals.size(); ++i) totals[i] = static_cast<Wide>(fn(totals[i], row[i]));
  };
  if (reduction == Reduction::kProduct) return each([](Number a, Number b) { return a * b; });
  if constexpr (std::is_arithmetic_v<Wide>) {
    if (reduction == Reduction::kMin) return each([](Wide a, Wide b) { return a < b || std::isnan(a) ? a : b; });
    if (reduction == Reduction::kMax) return each([](Wide a, Wide b) { return a > b || std::isnan(a) ? a : b; });
  }
  each([](Number a, Number b) { return a + b; });
}

template <typename T, typename Wide>
void reduce_runs(Reduction reduction, const Tensor& x, const Dims& rows, const Dims& targets, const Tensor& result) {
  const int64_t width = element_count(with_rows(x.dims(), 1));
  std::vector<Wide> totals;
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    const auto row = [&](size_t i) { return x.data<const T>() + rows[i] * width; };
    totals.assign(row(first), row(first) + width);
    for (end = first + 1; end < rows.size() && targets[end] == targets[first]; ++end) {
      combine<T, Wide>(reduction, row(end), totals);
    }
    if (reduction == Reduction::kMean || reduction == Reduction::kSqrtN) {
      const auto members = static_cast<double>(end - first);
      const auto divisor = static_cast<Wide>(reduction == Reduction::kMean ? members : std::sqrt(members));
      for (Wide& total : totals) total /= divisor;
    }
    std::ranges::copy(totals, result.data<T>() + targets[first] * width);
  }
}

}  // namespace

Dims first_rows(int64_t count) {
  Dims rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : ir::apply(ir::Fn::kCast, dtype, {&x, 1}).reshaped(x.dims());
}

Tensor take_rows(const Tensor& x, const Dims& rows) {
  Tensor result(x.dtype(), with_rows(x.dims(), std::ssize(rows)));
  if (result.size() == 0) return result;
  const int64_t width = result.size() / std::ssize(rows);
  const size_t bytes = width * size_of(x.dtype());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (!kPlainTypes.contains(x.dtype())) {
      if (rows[i] != kNoRow) copy_elements(x, rows[i] * width, result, i * width, width);
    } else if (rows[i] == kNoRow) {
      std::memset(result.data<char>() + i * bytes, 0, bytes);
    } else {
      std::memcpy(result.data<char>() + i * bytes, x.data<char>() + rows[i] * bytes, bytes);
    }
  }
  return result;
}

Tensor reduce_rows(Reduction reduction, const Tensor& x, const Dims& rows, const Dims& targets, int64_t count) {
  const auto in = [&](DType dtype, auto reduce) {
    const Tensor result = Tensor::filled(dtype, with_rows(x.dims(), count), reduction == Reduction::kProduct ? 1 : 0);
    reduce(reduction, converted(x, dtype), rows, targets, result);
    return converted(result, x.dtype());
  };
  using Complex = std::complex<double>;
  if (x.dtype() == DType::kFloat32) return in(DType::kFloat32, reduce_runs<float, double>);
  if (kFloatTypes.contains(x.dtype())) return in(DType::kFloat64, reduce_runs<double, double>);
  if (kComplexTypes.contains(x.dtype())) return in(DType::kComplex128, reduce_runs<Complex, Complex>);
  if (x.dtype() == DType::kUInt64) return in(DType::kUInt64, reduce_runs<uint64_t, uint64_t>);
  return in(DType::kInt64, reduce_runs<int64_t, int64_t>);
}

}  // namespace tensormill::ops
