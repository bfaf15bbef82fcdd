// Distributions that take a fixed number of words for each number, so that every block can be computed on its own.
#include "ops/family.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

using Block = std::array<Value, 4>;

RandomState<Value> stream_of(Lowering& op, int64_t count) {
  if (!op.node().type().starts_with("Stateless")) return op.reserve_random(blocks_reserved_for(count));
  const auto seed = [&](int64_t i) { return cast(slice(op.input(1), {i}, {1}), DType::kUInt64); };
  return scrambled(constant(op.builder(), Tensor::scalar(kScramblingKey)), seed(0), seed(1));
}

// Fills the op's output. `convert` makes the numbers of each block from its words: four, or two of a 64-bit dtype.
template <typename Convert>
Value sample(Lowering& op, DType dtype, Convert convert) {
  const int64_t count = element_count(op.output_dims());
  const int64_t per_block = size_of(dtype) == 8 ? 2 : 4;
  const int64_t blocks = count / per_block + (count % per_block != 0 ? 1 : 0);
  RandomState<Value> state = stream_of(op, count);
  state.position = state.position + cast(iota(op.builder(), {blocks, 1}, 0), DType::kUInt64);
  std::vector<Value> columns = convert(philox(state));
  for (Value& column : columns) column = cast(column, dtype);
  const Value numbers = reshape(concat(columns, 1), {element_count({blocks, per_block})});
  return reshape(slice(numbers, {0}, {count}), op.output_dims());
}

// Uniform numbers in [0, 1), with the precision of `dtype`; float32 holds those of half precision.
std::vector<Value> fractions(const Block& words, DType dtype) {
  const uint64_t scale = uint64_t{1} << fraction_bits(dtype);
  // Processors convert signed integers of a float's own width the fastest.
  const auto fraction = [&](const Value& bits, DType integer, DType real) {
    return cast(cast(bits & (scale - 1), integer), real) * (1.0 / static_cast<double>(scale));
  };
  std::vector<Value> result;
  if (dtype == DType::kFloat64) {
    for (const int i : {0, 2}) result.push_back(fraction((words[i] << 32) | words[i + 1], DType::kInt64, dtype));
  } else {
    for (const Value& word : words) result.push_back(fraction(word, DType::kInt32, DType::kFloat32));
  }
  return result;
}

Value lower_uniform(Lowering& op) {
  const DType dtype = op.attr<DType>("dtype");
  return sample(op, dtype, [&](const Block& words) { return fractions(words, dtype); });
}

Value lower_normal(Lowering& op) {
  const DType dtype = op.attr<DType>("dtype");
  return sample(op, dtype, [&](const Block& words) {
    std::vector<Value> numbers = fractions(words, dtype == DType::kFloat64 ? dtype : DType::kFloat32);
    for (size_t i = 0; i < numbers.size(); i += 2)
      std::ranges::copy(box_muller(numbers[i], numbers[i + 1]), &numbers[i]);
    return numbers;
  });
}

Value lower_uniform_int(Lowering& op) {
  const Value& low = op.input(op.input_count() - 2);
  const Value& high = op.inputs().back();
  if (element_count(op.output_dims()) > 0) check(low < high, "Need minval < maxval, got {} >= {}", {low, high});
  const bool is_wide = low.dtype() == DType::kInt64;
  const Value range = cast(high - low, is_wide ? DType::kUInt64 : DType::kUInt32);
  return sample(op, low.dtype(), [&](const Block& words) {
    std::vector<Value> numbers(words.begin(), words.end());
    if (is_wide) numbers = {words[0] | (words[1] << 32), words[2] | (words[3] << 32)};
    for (Value& number : numbers) number = low + cast(cast(number, range.dtype()) % range, low.dtype());
    return numbers;
  });
}

void define_ops(OpRegistry& registry) {
  sampling_op(registry, "RandomUniform", "dtype", kFloatTypes).lower(lower_uniform);
  sampling_op(registry, "RandomStandardNormal", "dtype", kFloatTypes).lower(lower_normal);
  sampling_op(registry, "RandomUniformInt", "Tout", kIndexTypes)
      .input("minval: Tout")
      .input("maxval: Tout")
      .lower(lower_uniform_int);

  stateless_op(registry, "StatelessRandomUniform").lower(lower_uniform);
  stateless_op(registry, "StatelessRandomNormal").lower(lower_normal);
  stateless_op(registry, "StatelessRandomUniformInt", /*is_integer=*/true)
      .input("minval: dtype")
      .input("maxval: dtype")
      .lower(lower_uniform_int);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
