// What the random ops share: their signature, and how they turn words into numbers as TensorFlow does.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "graph/op_def.h"
#include "ops/random/philox.h"

namespace tensormill::ops {

// The blocks that a run sets aside for `count` numbers. It is TensorFlow's figure, which later runs depend on, and it
// leaves room for sampling by rejection.
inline int64_t blocks_reserved_for(int64_t count) { return static_cast<int64_t>(static_cast<uint64_t>(count) * 256); }

// How many of a word's low bits make a uniform number in [0, 1): those that the dtype has after the point. A float64
// draws on two words, the high one first.
constexpr int fraction_bits(DType dtype) {
  switch (dtype) {
    case DType::kBFloat16: return 7;
    case DType::kFloat16: return 10;
    case DType::kFloat32: return 23;
    default: return 52;
  }
}

// A uniform number in [0, 1).
template <typename T>
T next_fraction(WordStream& words) {
  constexpr uint64_t kScale = uint64_t{1} << fraction_bits(dtype_of<T>);
  uint64_t bits = words.next();
  if constexpr (std::is_same_v<T, double>) bits = (bits << 32) | words.next();
  return static_cast<T>(bits & (kScale - 1)) / kScale;
}

// Two independent standard normal numbers from two uniform ones.
template <typename T>
std::array<T, 2> box_muller(const T& u, const T& v) {
  using std::cos, std::log, std::sin, std::sqrt;
  constexpr double kSmallest = 1e-7;  // Keeps the logarithm finite.
  T positive;
  if constexpr (std::is_floating_point_v<T>) {
    positive = std::max<T>(u, kSmallest);
  } else {
    positive = maximum(u, kSmallest);
  }
  const T radius = sqrt(-2 * log(positive));
  const T angle = 2 * std::numbers::pi * v;
  return {sin(angle) * radius, cos(angle) * radius};
}

// Starts the definition of an op that draws from a stream.
inline OpDef& seeded_op(OpRegistry& registry, const std::string& name) {
  return registry.op(name).attr("seed: int", int64_t{0}).attr("seed2: int", int64_t{0}).stateful();
}

// The same, for one without a gradient.
inline OpDef& random_op(OpRegistry& registry, const std::string& name) {
  return seeded_op(registry, name).no_gradient();
}

// The same, for an op whose first input is the shape of its result.
inline OpDef& sampling_op(OpRegistry& registry, const std::string& name, const std::string& dtype_attr,
                          DTypeSet dtypes) {
  return random_op(registry, name)
      .known_input("shape: T")
      .output("output: " + dtype_attr)
      .attr(dtype_attr, dtypes)
      .attr("T", kIndexTypes)
      .shape([](const Inference& op) {
        for (const Shape& parameter : op.inputs().subspan(1)) parameter.with_rank(0);
        return op.shape_value(0);
      });
}

// The counterpart of sampling_op whose stream is named by its second input.
inline OpDef& stateless_op(OpRegistry& registry, const std::string& name, bool is_integer = false) {
  return registry.op(name)
      .known_input("shape: T")
      .input("seed: Tseed")
      .output("output: dtype")
      .attr("dtype", is_integer ? kIndexTypes : kFloatTypes, is_integer ? DType::kInvalid : DType::kFloat32)
      .attr("T", kIndexTypes, is_integer ? DType::kInvalid : DType::kInt32)
      .attr("Tseed", kIndexTypes, DType::kInt64)
      .no_gradient()
      .shape([](const Inference& op) {
        merge(op.input(1), Shape{2});
        for (const Shape& parameter : op.inputs().subspan(2)) parameter.with_rank(0);
        return op.shape_value(0);
      });
}

// Adds the inputs by which the second versions of the stateless ops name their place in a stream. They follow the
// first.
inline OpDef& with_key(OpDef& op) { return op.input("key: uint64").input("counter: uint64").known_input("alg: int32"); }

inline bool has_key(const OpContext& op) {
  return op.input_count() > 1 && op.node().input(1).dtype() == DType::kUInt64;
}

// The numbers of TensorFlow's generators.
inline constexpr int32_t kPhilox = 1;
inline constexpr int32_t kAnyAlgorithm = 3;

inline void check_algorithm(const Inference& op, int index) {
  op.input(index).with_rank(0);
  const int64_t algorithm = op.integers(index).value_or(Dims{kPhilox}).front();
  if (algorithm != kPhilox && algorithm != kAnyAlgorithm)
    throw unimplemented("Random algorithm {} is not supported; Philox is {}", algorithm, kPhilox);
}

inline void check_key(const Inference& op) {
  merge(op.input(1), Shape{1});
  if (const int64_t size = op.input(2).with_rank(1)[0]; size == 0 || size == 1)
    throw invalid_argument("The counter needs 2 elements");
  check_algorithm(op, 3);
}

inline OpDef& keyed_op(OpRegistry& registry, const std::string& name, DTypeSet dtypes = kFloatTypes,
                       DType default_dtype = DType::kFloat32) {
  return with_key(registry.op(name).known_input("shape: Tshape"))
      .output("output: dtype")
      .attr("dtype", dtypes, default_dtype)
      .attr("Tshape", kIndexTypes, DType::kInt32)
      .no_gradient()
      .shape([](const Inference& op) {
        check_key(op);
        for (const Shape& parameter : op.inputs().subspan(4)) parameter.with_rank(0);
        return op.shape_value(0);
      });
}

// A stateless op's two seeds are scrambled by one block under this key, so that similar ones give unrelated streams.
inline constexpr uint64_t kScramblingKey = 0x02461E293EC8F720;

template <typename T>
RandomState<T> scrambled(const T& key, const T& first, const T& second) {
  const std::array<T, 4> words = philox<T>({.seed = key, .seed2 = second, .position = first});
  return {.seed = words[0] | (words[1] << 32), .seed2 = words[2] | (words[3] << 32), .position = key & 0};
}

// Where a kernel starts to draw `count` numbers. A stateless op has its seeds in input `seed_input`.
inline RandomState<uint64_t> stream_of(KernelContext& op, int64_t count, int seed_input) {
  if (op.input_count() <= seed_input) return op.reserve_random(blocks_reserved_for(count));
  if (has_key(op)) {
    const auto* counter = op.input(2).data<uint64_t>();
    return {.seed = *op.input(1).data<uint64_t>(), .seed2 = counter[1], .position = counter[0]};
  }
  const Dims seeds = op.input(seed_input).integers();
  return scrambled<uint64_t>(kScramblingKey, seeds[0], seeds[1]);
}

}  // namespace tensormill::ops
