// Random ops in which each draw depends on those before it, which makes them kernels.
#include <numeric>

#include "base/parallel_ranges.h"
#include "base/thread_pool.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/family.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"
#include "runtime/device_formula.h"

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
  const RandomState<uint64_t> start = stream_of(op, result.size(), 1);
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
  WordStream words(has_key(op) ? stream_of(op, draws, 1) : op.reserve_random((draws + 3) / 4));
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t row = 0; row < draws; ++row) std::swap(order[row], order[row + words.next() % (rows - row)]);

  const Tensor result(x.dtype(), x.dims());
  const int64_t width = x.size() / rows;
  for (int64_t row = 0; row < rows; ++row) copy_elements(x, order[row] * width, result, row * width, width);
  return result;
}

// Inverts each row's running sum. Classes whose logits are not finite are never drawn.
// A logit that is not finite has none.
Value weights_of_logits(std::span<const Value> inputs) {
  const Value logits = cast(inputs[0], DType::kFloat64);
  const Value counts = abs(logits) < HUGE_VAL;
  return select(counts, exp(logits - reduce(Fn::kMax, select(counts, logits, -HUGE_VAL), {1}, true)), 0);
}

Tensor multinomial(KernelContext& op) {
  constexpr int64_t kLeastLogitsOfTask = 8192;
  const Tensor& logits = op.input(0);
  const Tensor result(DType::kInt64, op.output_shape(0).dims());
  const int64_t classes = logits.dims()[1];
  const int64_t samples = result.dims()[1];
  if (classes == 0) throw invalid_argument("num_classes should be positive, got 0");
  const int64_t rows = samples == 0 ? 0 : logits.dims()[0];
  const int64_t words_per_row = (samples + 3) / 4 * 4 * (logits.dtype() == DType::kFloat64 ? 2 : 1);
  WordStream words(stream_of(op, rows * words_per_row, 2));
  if (rows == 0) return converted(result, op.attr<DType>("output_dtype"));
  const Tensor fractions(DType::kFloat64, result.dims());
  for (double& fraction : fractions.elements<double>()) fraction = next_fraction<double>(words);
  const Tensor weights =
      compute_on_device(op, "weights of logits", {&logits, 1}, logits.dims(), DType::kFloat64, weights_of_logits);
  parallel_ranges(rows, kLeastLogitsOfTask / (classes + samples), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::span<double> sums = weights.elements<double>().subspan(row * classes, classes);
      std::partial_sum(sums.begin(), sums.end(), sums.begin());
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        result.data<int64_t>()[i] =
            std::ranges::upper_bound(sums, fractions.data<double>()[i] * sums.back()) - sums.begin();
      }
    }
  });
  return converted(result, op.attr<DType>("output_dtype"));
}

OpDef& as_multinomial(OpDef& definition) {
  return definition.input("logits: T")
      .known_input("num_samples: int32")
      .output("output: output_dtype")
      .attr("T", kRealTypes)
      .attr("output_dtype", kIndexTypes, DType::kInt64)
      .shape([](const Inference& op) {
        for (const Shape& seed : op.inputs().subspan(2)) merge(seed, Shape{2});
        return Shape{op.input(0).with_rank(2)[0], scalar_extent(op, 1)};
      })
      .kernel(multinomial);
}

void define_ops(OpRegistry& registry) {
  const auto truncated = [](KernelContext& op) {
    const DType dtype = op.attr<DType>("dtype");
    return dtype == DType::kFloat64 ? truncated_normal<double>(op) : converted(truncated_normal<float>(op), dtype);
  };
  sampling_op(registry, "TruncatedNormal", "dtype", kFloatTypes).kernel(truncated);
  stateless_op(registry, "StatelessTruncatedNormal").kernel(truncated);
  keyed_op(registry, "StatelessTruncatedNormalV2").kernel(truncated);

  as_multinomial(random_op(registry, "Multinomial"));
  as_multinomial(registry.op("StatelessMultinomial"))
      .input("seed: Tseed")
      .attr("Tseed", kIndexTypes, DType::kInt64)
      .no_gradient();

  random_op(registry, "RandomShuffle")
      .input("value: T")
      .output("output: T")
      .attr("T", kAllTypes)
      .shape(same_as_input)
      .kernel(shuffle);

  with_key(registry.op("StatelessShuffle").input("value: T"))
      .output("output: T")
      .attr("T", kAllTypes)
      .shape([](const Inference& op) {
        check_key(op);
        return op.input(0);
      })
      .kernel(shuffle);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
