#include "ops/array/rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/thread_pool.h"
#include "compiler/scalar_function.h"

namespace tensormill::ops {
namespace {

// Some tens of microseconds of work.
constexpr int64_t kBytesOfTask = 256 << 10;

constexpr size_t kCacheLine = 64;

// Picked rows lie where no hardware prefetcher would look, but it takes over along a long one.
constexpr size_t kRowsAhead = 8;
constexpr size_t kMostBytesAhead = 8 * kCacheLine;

void prefetch_row(const void* row, size_t bytes) {
  for (size_t done = 0; row != nullptr && done < std::min(bytes, kMostBytesAhead); done += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(row) + done);
  }
}

int64_t task_count(int64_t rows, size_t row_bytes) {
  constexpr int64_t kBytesAsSlowAsAnIndex = 16;
  return std::clamp<int64_t>(rows * (static_cast<int64_t>(row_bytes) + kBytesAsSlowAsAnIndex) / kBytesOfTask, 1, rows);
}

// `source(i)` gives the bytes of row i, or null for zeros. The result is plain, and not empty.
void fill_rows(const Tensor& result, const auto source) {
  const int64_t count = result.dims()[0];
  const size_t row_bytes = result.bytes() / count;
  const int64_t tasks = task_count(count, row_bytes);
  // `bytes` is a constant where a call of memcpy would take longer than the copy.
  const auto copy = [source, to = result.data<char>()](size_t begin, size_t end, auto bytes) {
    for (size_t i = begin; i < end; ++i) {
      if (bytes >= kCacheLine && i + kRowsAhead < end) prefetch_row(source(i + kRowsAhead), bytes);
      const char* const from = source(i);
      if constexpr (!std::is_integral_v<decltype(bytes)>) {
        static constexpr std::array<char, decltype(bytes)::value> kZeros{};
        const std::array choices{from, kZeros.data()};  // Missing rows follow no pattern that a branch could learn.
        std::memcpy(to + i * bytes, choices[from == nullptr ? 1 : 0], bytes);
      } else if (from != nullptr) {
        std::memcpy(to + i * bytes, from, bytes);
      } else {
        std::memset(to + i * bytes, 0, bytes);
      }
    }
  };
  parallel_for(tasks, [&](int64_t task) {
    const int64_t begin = count * task / tasks;
    const int64_t end = count * (task + 1) / tasks;
    if (row_bytes == 4) return copy(begin, end, std::integral_constant<size_t, 4>());
    if (row_bytes == 8) return copy(begin, end, std::integral_constant<size_t, 8>());
    if (row_bytes == 16) return copy(begin, end, std::integral_constant<size_t, 16>());
    copy(begin, end, row_bytes);
  });
}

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
void reduce_runs(Reduction reduction, const Tensor& x, std::span<const int64_t> rows, std::span<const int64_t> targets,
                 const Tensor& result) {
  const int64_t width = element_count(with_rows(x.dims(), 1));
  const auto row = [&](size_t i) {
    if (width > 1 && i + kRowsAhead < rows.size())
      prefetch_row(x.data<T>() + rows[i + kRowsAhead] * width, width * sizeof(T));
    return x.data<const T>() + rows[i] * width;
  };
  std::vector<Wide> totals(width);
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    std::copy_n(row(first), width, totals.begin());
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
  if (x.dtype() == dtype) return x;
  if (x.dtype() != DType::kInt32 || dtype != DType::kInt64)
    return ir::apply(ir::Fn::kCast, dtype, {&x, 1}).reshaped(x.dims());
  // Indices come in both widths, and the evaluator takes its time over each element.
  const Tensor wide(dtype, x.dims());
  std::ranges::copy(x.elements<const int32_t>(), wide.data<int64_t>());
  return wide;
}

Tensor take_rows(const Tensor& x, std::span<const int64_t> rows) {
  const int64_t count = std::ssize(rows);
  Tensor result(x.dtype(), with_rows(x.dims(), count));
  if (result.size() == 0) return result;
  const int64_t width = result.size() / count;
  if (!kPlainTypes.contains(x.dtype())) {
    for (int64_t i = 0; i < count; ++i) {
      if (rows[i] != kNoRow) copy_elements(x, rows[i] * width, result, i * width, width);
    }
    return result;
  }
  fill_rows(result, [rows, first = x.data<const char>(), bytes = result.bytes() / count](size_t i) {
    return rows[i] == kNoRow ? nullptr : first + rows[i] * bytes;
  });
  return result;
}

void collect_rows(std::span<const char* const> sources, const Tensor& result) {
  if (result.size() > 0) fill_rows(result, [sources](size_t i) { return sources[i]; });
}

Tensor reduce_rows(Reduction reduction, const Tensor& x, const Dims& rows, const Dims& targets, int64_t count) {
  // Each task starts where a run of equal targets does.
  const int64_t total = std::ssize(rows);
  const int64_t tasks = total == 0 ? 0 : task_count(total, x.bytes() / x.dims()[0]);
  Dims starts{0};
  for (int64_t task = 1; task <= tasks; ++task) {
    int64_t start = std::max(total * task / tasks, starts.back());
    while (start < total && targets[start] == targets[start - 1]) ++start;
    starts.push_back(start);
  }
  const auto in = [&](DType dtype, auto reduce) {
    const Tensor result = Tensor::filled(dtype, with_rows(x.dims(), count), reduction == Reduction::kProduct ? 1 : 0);
    const Tensor terms = converted(x, dtype);
    parallel_for(tasks, [&](int64_t task) {
      const int64_t size = starts[task + 1] - starts[task];
      reduce(reduction, terms, std::span(rows).subspan(starts[task], size),
             std::span(targets).subspan(starts[task], size), result);
    });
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
