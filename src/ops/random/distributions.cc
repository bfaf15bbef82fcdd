// Distributions that take a fixed number of words for each number, so that every block can be computed on its own.
#include "ops/family.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

using Block = std::array<Value, 4>;

Value word_at(const Value& vector, int64_t index) { return cast(slice(vector, {index}, {1}), DType::kUInt64); }

RandomState<Value> stream_named(const Value& seeds) {
  return scrambled(constant(seeds.builder(), Tensor::scalar(kScramblingKey)), word_at(seeds, 0), word_at(seeds, 1));
}

RandomState<Value> stream_of(Lowering& op, int64_t count) {
  if (!op.node().type().starts_with("Stateless")) return op.reserve_random(blocks_reserved_for(count));
  if (!has_key(op)) return stream_named(op.input(1));
  return {.seed = op.input(1), .seed2 = word_at(op.input(2), 1), .position = word_at(op.input(2), 0)};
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

std::vector<Value> integers(const Block& words, DType dtype) {
  if (size_of(dtype) == 8) return {words[0] | (words[1] << 32), words[2] | (words[3] << 32)};
  return {words.begin(), words.end()};
}

Value lower_uniform_int(Lowering& op) {
  const Value& low = op.input(op.input_count() - 2);
  const Value& high = op.inputs().back();
  if (element_count(op.output_dims()) > 0) check(low < high, "Need minval < maxval, got {} >= {}", {low, high});
  const Value range = cast(high - low, size_of(low.dtype()) == 8 ? DType::kUInt64 : DType::kUInt32);
  return sample(op, low.dtype(), [&](const Block& words) {
    std::vector<Value> numbers = integers(words, low.dtype());
    for (Value& number : numbers) number = low + cast(cast(number, range.dtype()) % range, low.dtype());
    return numbers;
  });
}

// A tf.random.Generator's variable holds a counter of two words, and then a key.
constexpr int64_t kStateSize = 3;

std::vector<Value> lower_read_and_skip(Lowering& op) {
  const Value& state = op.input(0);
  if (state.dtype() != DType::kInt64 || state.rank() != 1 || state.size() < kStateSize)
    throw invalid_argument("A generator's state must be a vector of at least {} int64s", kStateSize);
  const Value low = word_at(state, 0) + op.input(2) * blocks_reserved_for(1);
  const Value high = word_at(state, 1) + cast(low < word_at(state, 0), DType::kUInt64);
  const Value counter = cast(concat(std::array{low, high}, 0), DType::kInt64);
  return {write(Fn::kCopy, state, counter, ir::Layout::dense({2})), slice(state, {0}, {kStateSize})};
}

void define_keyed_ops(OpRegistry& registry) {
  const DTypeSet words = kIndexTypes | DTypeSet{DType::kUInt32, DType::kUInt64};
  keyed_op(registry, "StatelessRandomUniformV2").lower(lower_uniform);
  keyed_op(registry, "StatelessRandomNormalV2").lower(lower_normal);
  keyed_op(registry, "StatelessRandomUniformIntV2", words, DType::kInvalid)
      .input("minval: dtype")
      .input("maxval: dtype")
      .lower(lower_uniform_int);
  keyed_op(registry, "StatelessRandomUniformFullIntV2", words, DType::kUInt64).lower([](Lowering& op) {
    const DType dtype = op.attr<DType>("dtype");
    return sample(op, dtype, [&](const Block& block) { return integers(block, dtype); });
  });

  static constexpr auto kAlgorithm = [](Lowering& op) { return constant(op.builder(), Tensor::scalar(kPhilox)); };
  registry.op("StatelessRandomGetAlg").output("alg: int32").shape(scalar_shape).lower(kAlgorithm).no_gradient();
  const auto key_maker = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("seed: Tseed")
        .output("key: uint64")
        .output("counter: uint64")
        .attr("Tseed", kIndexTypes, DType::kInt64)
        .shape([](const Inference& op) {
          std::vector shapes{Shape{1}, merge(op.input(0), {2})};
          shapes.resize(op.node().output_count(), Shape::scalar());
          return shapes;
        })
        .lower([](Lowering& op) {
          const RandomState<Value> stream = stream_named(op.input(0));
          std::vector results{stream.seed, concat(std::array{reshape(stream.position, {1}), stream.seed2}, 0)};
          results.resize(op.node().output_count(), kAlgorithm(op));
          return results;
        })
        .no_gradient();
  };
  key_maker("StatelessRandomGetKeyCounter");
  key_maker("StatelessRandomGetKeyCounterAlg").output("alg: int32");

  registry.op("RngReadAndSkip")
      .input("resource: Handle()")
      .known_input("alg: int32")
      .input("delta: uint64")
      .output("value: int64")
      .shape([](const Inference& op) {
        check_algorithm(op, 1);
        op.input(2).with_rank(0);
        return Shape{kStateSize};
      })
      .role(Role::kUpdate)
      .lower(lower_read_and_skip)
      .stateful()
      .no_gradient();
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
  define_keyed_ops(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
