// Programs give the same answers on a GPU as in the scalar evaluator.
#include <cmath>
#include <random>

#include "compiler/random_program.h"
#include "compiler/sample_values.h"
#include "gpu/comparison.h"

namespace tensormill::gpu {
namespace {

using enum DType;
using enum ir::Fn;
using ir::Fn;
using ir::Value;

void compare_random_programs(unsigned count, int64_t scale, bool scales_rows = false) {
  for (unsigned seed = 0; seed < count; ++seed) {
    const auto [program, inputs] = ir::random_program(seed, scale, scales_rows);
    ASSERT_TRUE(matches_evaluator(program, inputs, static_cast<Placement>(seed % 3))) << "Seed " << seed;
  }
}

TEST(RandomPrograms, Small) { compare_random_programs(300, 1); }
TEST(RandomPrograms, OfAFewBlocks) { compare_random_programs(60, 64, true); }
TEST(RandomPrograms, Large) { compare_random_programs(24, 1501); }
TEST(RandomPrograms, WithManyRows) { compare_random_programs(12, 1536, true); }

// NVIDIA's functions are allowed a larger error than the CPU's.
int gpu_ulps_for(Fn fn) { return 2 * ulps_for(fn); }

bool takes(Fn fn, DType dtype) {
  if (fn == kNot || (fn >= kAnd && fn <= kShiftRight)) return !kFloatTypes.contains(dtype);
  return fn < kFloor || fn > kAtan2 || kFloatTypes.contains(dtype);
}

Tensor without_denormals(const Tensor& values) {
  for (int64_t i = 0; i < values.size(); ++i) {
    if (may_be_flushed(values, i)) copy_elements(Tensor::filled(values.dtype(), {}, 0.25), 0, values, i, 1);
  }
  return values;
}

TEST(Maps, EveryFunctionOnEveryPairOfExtremeValues) {
  for (const DType dtype : kDTypes) {
    Case test;
    const Tensor values = without_denormals(extreme_values(dtype));
    const Value x = test.input(values);
    const Value y = reshape(test.input(values), {values.size(), 1});
    for (Fn fn = kNeg; fn <= kLessEqual; fn = static_cast<Fn>(static_cast<int>(fn) + 1)) {
      if (takes(fn, dtype)) test.output(fn < kAtan2 ? map(fn, x) : map(fn, x, y), gpu_ulps_for(fn));
    }
    test.output(select(x < y, y, x));
    for (const DType to : kDTypes) {
      test.output(cast(x, to));
      if (size_of(to) == size_of(dtype) && to != kBool) test.output(bitcast(x, to));
    }
    EXPECT_TRUE(test.matches());
  }
}

TEST(Maps, ElementsOfEverySizeInWholeAndPartialVectors) {
  for (const DType dtype : {kBool, kInt8, kBFloat16, kFloat32, kInt64}) {
    for (const int64_t n : {1, 3, 4, 16, 255, 1028}) {
      Case test;
      const Value x = test.integers(dtype, {3, n + 4}, 0, dtype == kBool ? 1 : 99);
      const Value row = test.integers(dtype, {n}, 0, dtype == kBool ? 1 : 99);
      // Rows that start at every distance from a vector's alignment.
      for (const int64_t first : {0, 1, 2}) test.output(maximum(slice(x, {0, first}, {3, n}), row));
      test.output(slice(x, {2, n}, {3, n}, {-1, -1}));
      test.output(pad(x, {0, 1}, {1, 3}, 1));
      test.update(row, minimum(row, reshape(slice(x, {1, 0}, {1, n}), {n})));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Maps, Transposes) {
  for (const DType dtype : {kInt8, kFloat32, kFloat64}) {
    for (const Dims& dims : {Dims{2, 32, 64}, {3, 33, 95}, {1, 3, 1000}, {70, 2, 40}}) {
      Case test;
      const Value x = test.integers(dtype, dims, -99, 99);
      for (const Dims& order : {Dims{0, 2, 1}, {2, 1, 0}, {1, 0, 2}}) test.output(transpose(x, order) + 1);
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Maps, PositionsBeyond32Bits) {
  Case test;
  const Value x =
      test.integers(kInt64, {5, 7, 300}) + iota(test.builder(), {{5, 7, 300}, {1LL << 40, -(1LL << 31), 3}});
  test.output(x);
  for (const Dims& axes : {Dims{0}, {1, 2}}) test.output(sum(x, axes));
  EXPECT_TRUE(test.matches());
}

// Only buffers of megabytes share memory, which orders steps that are otherwise independent.
TEST(Maps, LargeTemporariesShareTheArena) {
  Case test;
  const int64_t n = 730;
  const auto through_large_buffer = [&](const Value& x) {
    const Value square = reshape(x, {x.size(), 1}) * 3 + x;
    return sum(gather(square, abs(slice(x, {0}, {5})) % n, 1), {1});
  };
  test.output(through_large_buffer(test.integers(kInt64, {n})));
  const Value late =
      cast(dot(test.integers(kFloat64, {n, 40}), test.integers(kFloat64, {40, 40}), {1, n, 40, 40}), kInt64);
  test.output(through_large_buffer(reshape(sum(late, {2}), {n}) % 100));
  EXPECT_TRUE(test.matches());
}

// Values on which a combiner is exact in any order, and which a wrong identity or a missed element would show in.
Value terms_for(Case& test, Fn fn, DType dtype, const Dims& dims) {
  if (dtype == kBool) {
    const Value is_rare = equal(test.integers(kInt32, dims, 0, 40), 0);
    return fn == kOr || fn == kMax || fn == kAdd ? is_rare : ~is_rare;
  }
  if (fn == kMul) return test.integers(dtype, dims, kFloatTypes.contains(dtype) ? 0 : -9, 1) * 2 - 1;
  if (fn == kAnd || fn == kOr) {
    const Value bit = full(test.builder(), dtype, {}, 1) << test.integers(dtype, dims, 0, 63);
    return fn == kOr ? bit : ~bit;
  }
  return test.integers(dtype, dims, fn == kMin ? 1 : -120, fn == kMax ? -1 : 120);
}

std::vector<Fn> combiners_for(DType dtype) {
  if (dtype == kBool) return {kAnd, kOr, kMin, kMax};
  if (kFloatTypes.contains(dtype)) return {kAdd, kMul, kMin, kMax};
  return {kAdd, kMul, kMin, kMax, kAnd, kOr};
}

TEST(Reductions, EveryCombinerAndDType) {
  for (const DType dtype : kDTypes) {
    for (const Fn fn : combiners_for(dtype)) {
      Case test;
      const Value x = terms_for(test, fn, dtype, {37, 70});
      for (const Dims& axes : {Dims{0}, {1}, {0, 1}}) test.output(reduce(fn, x, axes));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Reductions, RowsAndColumnsAroundTheBlockAndVectorSizes) {
  for (const int64_t n : {2, 3, 4, 5, 31, 32, 33, 127, 128, 255, 256, 257, 1023, 1024, 1025, 4096, 4100, 20001}) {
    for (const int64_t other : {1, 4, 37}) {
      if (n * other > 100000) continue;
      Case test;
      test.output(sum(test.integers(kFloat32, {other, n}), {1}));
      test.output(sum(test.integers(kFloat32, {n, other}), {0}));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Reductions, EverySetOfAxes) {
  for (const Dims& dims : {Dims{2, 3, 4, 5}, {3, 130, 2, 8}, {65, 2, 33, 3}}) {
    for (int mask = 1; mask < 16; ++mask) {
      Dims axes;
      for (int axis = 0; axis < 4; ++axis) {
        if ((mask >> axis & 1) != 0) axes.push_back(axis);
      }
      Case test;
      test.output(sum(test.integers(kInt32, dims), axes));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Reductions, SeveralOfOneArrayAndTheirConsumers) {
  for (const Dims& dims : {Dims{5, 10}, {64, 128}, {3, 5000}, {3000, 4}}) {
    for (const int64_t axis : {0, 1}) {
      Case test;
      const Value x = test.integers(kFloat32, dims);
      const Value shifted = x - reduce(kMax, x, {axis}, true);
      test.output(shifted * sum(shifted, {axis}, true));
      test.output(sum(x * x, {axis}));
      test.output(reduce(kMin, x, {1 - axis}));
      test.output(sum(x, {0, 1}));
      test.update(x, x + sum(x, {1 - axis}, true));
      EXPECT_TRUE(test.matches());
    }
  }
}

// Positive values with full mantissas, whose sums depend on their order.
Tensor random_reals(DType dtype, int64_t size) {
  std::mt19937 random(size);
  std::vector<double> values(size);
  for (double& value : values) value = std::uniform_real_distribution<double>(1, 2)(random);
  return converted(values, dtype);
}

TEST(Reductions, InexactSumsAreAccurateAndRepeatable) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    Case test;
    const Value x = reshape(test.input(random_reals(dtype, 300 * 200)), {300, 200});
    for (const Dims& axes : {Dims{0}, {1}, {0, 1}}) test.output(sum(x, axes), dtype == kFloat32 ? 1 : 200);
    EXPECT_TRUE(test.matches());
  }
}

TEST(Reductions, KeepNaN) {
  Case test;
  const Tensor values = random_reals(kFloat32, 3 * 3000);
  values.data<float>()[1234] = NAN;
  values.data<float>()[8000] = INFINITY;
  const Value x = reshape(test.input(values), {3, 3000});
  for (const Fn fn : {kAdd, kMin, kMax}) {
    for (const Dims& axes : {Dims{0}, {1}}) test.output(reduce(fn, x, axes), fn == kAdd ? 1 : 0);
  }
  EXPECT_TRUE(test.matches());
}

TEST(Scatters, RepeatedIndicesWithEveryCombinerAndDType) {
  for (const DType dtype : kDTypes) {
    std::vector<Fn> combiners = combiners_for(dtype);
    combiners.push_back(kCopy);
    for (const Fn fn : combiners) {
      Case test;
      // The last row gets no update. Rows of three put small elements at every place in a word.
      const Value base = terms_for(test, fn, dtype, {61, 3});
      test.output(scatter(fn, base, test.integers(kInt32, {400}, 0, 59), terms_for(test, fn, dtype, {400, 3})));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Scatters, InPlaceWithFewAndManyRowsAndColumns) {
  for (const Fn fn : {kCopy, kAdd, kMax}) {
    for (const auto [rows, count, width] :
         {std::array{1, 3000, 1}, {5000, 7, 1}, {3000, 3000, 1}, {10, 40, 300}, {500, 64, 64}, {4, 1, 1030}}) {
      Case test;
      const Value table = test.integers(kFloat32, {rows, width});
      const Value indices = test.integers(kInt64, {count}, 0, rows - 1);
      test.output(gather(table, indices, 0));
      test.update(table, scatter(fn, table, indices, test.integers(kFloat32, {count, width}, -99, 99)));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Scatters, InexactSumsAreAccurateAndRepeatableAtEveryScale) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    // Each row has a magnitude of its own, which must not cost the others their precision.
    Case test;
    const Value scales = constant(test.builder(), converted<double>({1e-30, 1e-10, 1, 1e10, 1e30}, dtype));
    const Value indices = test.integers(kInt32, {200}, 0, 4);
    const Value terms = reshape(test.input(random_reals(dtype, 200 * 4)), {200, 4});
    const Value updates = terms * reshape(gather(scales, indices, 0), {200, 1});
    test.output(scatter(kAdd, full(test.builder(), dtype, {5, 4}, 0), indices, updates), 16);
    EXPECT_TRUE(test.matches());
  }
}

TEST(Scatters, InfinitiesAndNaNStayInTheirOwnElements) {
  const std::vector<double> values{1, -2, HUGE_VAL, -HUGE_VAL, NAN, 0.5};
  const int64_t n = std::ssize(values);
  for (const DType dtype : {kFloat16, kFloat32, kFloat64}) {
    for (const Fn fn : {kAdd, kMul, kMin, kMax}) {
      // Element (i, j, k) starts as value i, and is given values j and k.
      Case test;
      const Value x = test.input(converted(values, dtype));
      const auto along = [&](const Dims& dims) {
        return reshape(broadcast_to(reshape(x, dims), {n, n, n}), {n * n * n});
      };
      const Value places = iota(test.builder(), {2, n * n * n}, 1) + test.integers(kInt64, {}, 0, 0);
      test.output(scatter(fn, along({n, 1, 1}), places, concat(std::array{along({n, 1}), along({n})}, 0)));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Windows, OverlappingWrites) {
  for (const Fn fn : {kCopy, kAdd, kMax}) {
    for (const auto [size, taps, stride, channels] :
         {std::array<int64_t, 4>{9, 3, 1, 1}, {21, 3, 2, 8}, {12, 5, 3, 3}, {40, 2, 1, 4}}) {
      Case test;
      const int64_t count = (size - taps) / stride + 1;
      const int64_t row = size * channels;
      const ir::Layout windows{{count, count, taps, taps, channels},
                               {stride * row, stride * channels, row, channels, 1}};
      const Value image = test.integers(kFloat32, {size, size, channels});
      test.output(write(fn, image, test.integers(kFloat32, windows.extents, -99, 99), windows));
      test.output(reduce(kMax, read(image, windows), {2, 3}));
      EXPECT_TRUE(test.matches());
    }
  }
}

TEST(Windows, LongOverlapsAndOffsets) {
  for (const Fn fn : {kCopy, kAdd}) {
    Case test;
    const ir::Layout frames{{60, 200}, {7, 1}};
    const Value signal = test.integers(kFloat32, {700});
    const Value values = test.integers(kFloat32, frames.extents, -99, 99);
    test.output(write(fn, signal, values, frames));
    test.output(write(fn, signal, values, frames, test.integers(kInt64, {60, 1}, 0, 80)));
    EXPECT_TRUE(test.matches());
  }
}

// The last size is for the library, and the others become loops.
class Products : public testing::TestWithParam<bool> {
 protected:
  static Device& device() { return GetParam() ? library_device() : test_device(); }
};

TEST_P(Products, DotsOfEveryFloatDTypeAndTransposition) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    for (const auto [batch, m, n, k] :
         {std::array<int64_t, 4>{1, 5, 7, 3}, {3, 16, 8, 32}, {1, 1, 9, 1}, {2, 90, 70, 96}}) {
      Case test;
      const Value a = test.integers(dtype, {batch, m, k}, -2, 2);
      const Value b = test.integers(dtype, {batch, k, n}, -2, 2);
      for (const int i : {0, 1, 2, 3}) test.output(dot(a, b, {batch, m, n, k, i / 2 == 1, i % 2 == 1}) + 0.5);
      EXPECT_TRUE(test.matches(device()));
    }
  }
}

TEST_P(Products, ConvolutionsWithEqualAndUnequalPadding) {
  using Pass = ir::Convolution::Pass;
  const ir::Window windows[] = {
      {.input = 6, .output = 6, .taps = 3, .padding = 1},
      {.input = 6, .output = 6, .taps = 2},                             // Only after.
      {.input = 8, .output = 4, .taps = 3, .stride = 2},                // Likewise.
      {.input = 8, .output = 4, .taps = 5, .stride = 2, .padding = 1},  // More after.
      {.input = 5, .output = 5, .taps = 3, .padding = 2},               // Only before.
      {.input = 9, .output = 2, .taps = 2, .stride = 3},                // The end of the input is unused.
      {.input = 7, .output = 7, .taps = 2, .dilation = 3, .padding = 1},
      {.input = 2, .output = 6, .taps = 2, .padding = 3},  // Some windows see only padding.
  };
  for (size_t i = 0; i < std::size(windows); ++i) {
    for (const bool is_depthwise : {false, true}) {
      const ir::Window& height = windows[i];
      const ir::Window& width = windows[is_depthwise ? i : (i + 3) % std::size(windows)];
      const int64_t out = is_depthwise ? 3 : 4;
      const auto pass = [&](Pass pass) { return ir::Convolution{pass, 2, 3, out, {height, width}, is_depthwise}; };
      Case test;
      const Value input = test.integers(kFloat64, {2, height.input, width.input, 3});
      const Value filter = test.integers(kFloat64, {height.taps, width.taps, 3, is_depthwise ? 1 : out});
      const Value output = test.integers(kFloat64, {2, height.output, width.output, out});
      for (const DType dtype : {kFloat32, i % 2 == 0 ? kFloat16 : kFloat64}) {
        // A library may use an inexact method, and may give either zero.
        const auto add = [&](const Value& first, const Value& second, Pass which) {
          test.output(cast(map(kRound, convolve(cast(first, dtype), cast(second, dtype), pass(which))), kInt32));
        };
        add(input, filter, Pass::kForward);
        add(output, filter, Pass::kInputGradient);
        add(input, output, Pass::kFilterGradient);
      }
      EXPECT_TRUE(test.matches(device()));
    }
  }
}

TEST(LoopedProducts, InTilesOfEveryWidthAndInPartsWithTheirEpilogues) {
  for (const auto [m, n, k] :
       {std::array<int64_t, 3>{64, 96, 40}, {34, 44, 18}, {20, 7, 65}, {7, 200, 8}, {4, 4, 3000}, {12, 8, 70001}}) {
    for (const bool transpose_a : {false, true}) {
      Case test;
      const Value weights = test.integers(kFloat32, {1, m, n});
      const Value y = dot(test.integers(kFloat32, {m, k}, -2, 2), test.integers(kFloat32, {k, n}, -2, 2),
                          {1, m, n, k, transpose_a});
      const Value z = maximum(y + test.integers(kFloat32, {n}), 1);
      test.output(z - reduce(kMax, z, {2}, true));
      test.output(transpose(z, {0, 2, 1}));
      test.update(weights, weights - y);
      EXPECT_TRUE(test.matches());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Products, testing::Bool(),
                         [](const auto& info) { return info.param ? "Library" : "Loops"; });

}  // namespace
}  // namespace tensormill::gpu
