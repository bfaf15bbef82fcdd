// Random ops in which each draw depends on those before it, which makes them kernels.
#include <numeric>

#include "base/thread_pool.h"
#include "compiler/scalar_function.h"
#include "ops/family.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

// Draws normal numbers, and drops those two or more deviations out.
template <typename T>
void fill_truncated(std::span<T> numbers, WordStream words) {
  for (size_t filled = 0; filled < numbers.size();) {
    const T u = next_fraction<T>(words);
    const T v = next_fraction<T>(words);
    for (const T number : box_muller(u, v)) {
      if (std::abs(number) < 2 && filled < numbers.size()) numbers[filled++] = number;
    }
  }
}

// Each group of 16 bytes has a stretch of the stream to itself, so that groups can be filled in any order.
template <typename T>
Tensor truncated_normal(KernelContext& op) {
  constexpr int64_t kGroup = 16 / sizeof(T);
  constexpr int64_t kBlocksPerNumber = 64;
  constexpr int64_t kTask = 4096;
  const Tensor result(dtype_of<T>, op.output_shape(0).dims());
  const RandomState<uint64_t> start = op.reserve_random(blocks_reserved_for(result.size()));
  parallel_for((result.size() + kTask - 1) / kTask, [&](int64_t task) {
    const int64_t end = std::min(result.size(), (task + 1) * kTask);
    for (int64_t first = task * kTask; first < end; first += kGroup) {
      fill_truncated(result.elements<T>().subspan(first, std::min(kGroup, end - first)),
                     WordStream({start.seed, start.seed2, start.position + first * kBlocksPerNumber}));
    }
  });
  return result;
}

// Fisher and Yates's shuffle of the rows.
Tensor shuffle(KernelContext& op) {
  const Tensor& x = op.input(0);
  if (x.size() <= 1 || x.dims()[0] == 1) return x;
  const int64_t rows = x.dims()[0];
  const int64_t draws = rows - 1;
  WordStream words(op.reserve_random((draws + 3) / 4));
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t row = 0; row < draws; ++row) std::swap(order[row], order[row + words.next() % (rows - row)]);

  const Tensor result(x.dtype(), x.dims());
  const int64_t width = x.size() / rows;
  for (int64_t row = 0; row < rows; ++row) copy_elements(x, order[row] * width, result, row * width, width);
  return result;
}

void define_ops(OpRegistry& registry) {
  sampling_op(registry, "TruncatedNormal", "dtype", kFloatTypes).kernel([](KernelContext& op) {
    const DType dtype = op.attr<DType>("dtype");
    if (dtype == DType::kFloat64) return truncated_normal<double>(op);
    const Tensor numbers = truncated_normal<float>(op);
    return dtype == DType::kFloat32 ? numbers : ir::apply(Fn::kCast, dtype, {&numbers, 1}).reshaped(numbers.dims());
  });

  random_op(registry, "RandomShuffle")
      .input("value: T")
      .output("output: T")
      .attr("T", kAllTypes)
      .shape(same_as_input)
      .kernel(shuffle);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
