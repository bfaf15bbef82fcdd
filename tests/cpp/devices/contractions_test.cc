#include "devices/cpu/contractions.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "devices/cpu/contractions/algorithms.h"

namespace tensormill::cpu {
namespace {

using Pass = ir::Convolution::Pass;
using Values = std::vector<double>;

constexpr std::array kPasses = {Pass::kForward, Pass::kInputGradient, Pass::kFilterGradient};
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kWinogradError = 5e-5;
constexpr Usage kReused = {.threads = 3, .reuses_weights = true};

int64_t pick(std::mt19937& random, int64_t low, int64_t high) { return low + random() % (high - low + 1); }

// Small integers, whose sums of products are exact in any order.
Values integers(std::mt19937& random, int64_t count) {
  Values values(count);
  for (double& value : values) value = static_cast<double>(pick(random, -4, 4));
  return values;
}

struct Example {
  Values first;
  Values second;
  Values result;
};

Example example_of(const ir::Dot& dot, Values first, Values second) {
  const auto [batch, m, n, k, transpose_a, transpose_b] = dot;
  Example example = {std::move(first), std::move(second), Values(batch * m * n)};
  double* c = example.result.data();
  for (int64_t h = 0; h < batch; ++h) {
    const double* a = &example.first[h * m * k];
    const double* b = &example.second[h * k * n];
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j, ++c) {
        for (int64_t p = 0; p < k; ++p) {
          *c += a[transpose_a ? p * m + i : i * k + p] * b[transpose_b ? j * k + p : p * n + j];
        }
      }
    }
  }
  return example;
}

// An operand that is sparse, the first or the second, keeps a quarter of its elements.
enum class Sparse : uint8_t { kNeither, kFirst, kSecond };

Example example_of(const ir::Dot& dot, std::mt19937& random, Sparse sparse = Sparse::kNeither) {
  Values first = integers(random, dot.batch * dot.m * dot.k);
  Values second = integers(random, dot.batch * dot.k * dot.n);
  if (sparse != Sparse::kNeither) {
    for (double& value : sparse == Sparse::kFirst ? first : second) value *= random() % 4 == 0 ? 1 : 0;
  }
  return example_of(dot, std::move(first), std::move(second));
}

Values convolve(const ir::Convolution& convolution, const Values& first, const Values& second) {
  const auto& [pass, batch, in, out, windows, is_depthwise] = convolution;
  const auto& [height, width] = windows;
  Values result(pass == Pass::kForward         ? batch * height.output * width.output * out
                : pass == Pass::kInputGradient ? batch * height.input * width.input * in
                                               : height.taps * width.taps * convolution.weights_in_tap());
  const double* a = first.data();
  const double* b = second.data();
  double* c = result.data();
  for (int64_t pixel = 0; pixel < batch * height.output * width.output; ++pixel) {
    for (int64_t tap = 0; tap < height.taps * width.taps; ++tap) {
      const int64_t image = pixel / width.output / height.output;
      const int64_t row =
          pixel / width.output % height.output * height.stride + tap / width.taps * height.dilation - height.padding;
      const int64_t column = pixel % width.output * width.stride + tap % width.taps * width.dilation - width.padding;
      if (row < 0 || row >= height.input || column < 0 || column >= width.input) continue;
      for (int64_t i = 0; i < in; ++i) {
        const int64_t x = ((image * height.input + row) * width.input + column) * in + i;
        const int64_t outputs = is_depthwise ? 1 : out;
        for (int64_t y = pixel * out + (is_depthwise ? i : 0), w = (tap * in + i) * outputs;
             w < (tap * in + i + 1) * outputs; ++y, ++w) {
          switch (pass) {
            case Pass::kForward: c[y] += a[x] * b[w]; break;
            case Pass::kInputGradient: c[x] += a[y] * b[w]; break;
            case Pass::kFilterGradient: c[w] += a[x] * b[y]; break;
          }
        }
      }
    }
  }
  return result;
}

Example example_of(const ir::Convolution& convolution, std::mt19937& random) {
  const auto& [pass, batch, in, out, windows, is_depthwise] = convolution;
  const auto& [height, width] = windows;
  const int64_t input = batch * height.input * width.input * in;
  const int64_t output = batch * height.output * width.output * out;
  Example example = {
      integers(random, pass == Pass::kInputGradient ? output : input),
      integers(random,
               pass == Pass::kFilterGradient ? output : height.taps * width.taps * convolution.weights_in_tap())};
  example.result = convolve(convolution, example.first, example.second);
  return example;
}

// A misaligned array between NaNs, which spoil any result that reads them.
template <typename T>
class Guarded {
 public:
  explicit Guarded(const Values& values) : all_(values.size() + 2 * kGuard, kNan) {
    std::copy(values.begin(), values.end(), data());
  }

  T* data() { return all_.data() + kGuard; }
  Values values() const { return Values(all_.begin() + kGuard, all_.end() - kGuard); }

  bool guards_intact() const {
    const auto is_nan = [](T value) { return std::isnan(value); };
    return std::all_of(all_.begin(), all_.begin() + kGuard, is_nan) &&
           std::all_of(all_.end() - kGuard, all_.end(), is_nan);
  }

 private:
  static constexpr int kGuard = 67;
  std::vector<T> all_;
};

template <typename T>
Values run(const Contraction& contraction, const Example& example) {
  Guarded<T> first(example.first);
  Guarded<T> second(example.second);
  Guarded<T> result(Values(example.result.size(), kNan));
  const std::string guard(256, '\xff');
  const auto guarded_memory = [&](size_t bytes) {
    std::shared_ptr<void> memory = allocate(bytes + guard.size());
    std::memset(memory.get(), 0xff, bytes + guard.size());
    return memory;
  };
  const size_t arranged_bytes = contraction.arrangement().bytes;
  const auto arranged = guarded_memory(arranged_bytes);
  const auto scratch = guarded_memory(contraction.scratch_bytes());
  if (arranged_bytes > 0) contraction.arrange(second.data(), arranged.get());
  contraction.run(first.data(), arranged_bytes > 0 ? arranged.get() : second.data(), result.data(), scratch.get());
  EXPECT_TRUE(result.guards_intact());
  EXPECT_EQ(std::string(static_cast<char*>(arranged.get()) + arranged_bytes, guard.size()), guard);
  EXPECT_EQ(std::string(static_cast<char*>(scratch.get()) + contraction.scratch_bytes(), guard.size()), guard);
  return result.values();
}

void check_every_transpose(ir::Dot dot, std::mt19937& random, Sparse sparse = Sparse::kNeither) {
  for (const int transposes : {0, 1, 2, 3}) {
    dot.transpose_a = (transposes & 1) != 0;
    dot.transpose_b = (transposes & 2) != 0;
    SCOPED_TRACE(fmt::format("{} of {}x{}x{}, transposes {}", dot.batch, dot.m, dot.k, dot.n, transposes));
    const Example example = example_of(dot, random, sparse);
    for (const InstructionSet* set : instruction_sets()) {
      EXPECT_TRUE(run<float>(*prepare_dot(dot, set->float32), example) == example.result) << set->name;
      EXPECT_TRUE(run<float>(*prepare_dot(dot, set->float32, kReused), example) == example.result) << set->name;
      EXPECT_TRUE(run<double>(*prepare_dot(dot, set->float64), example) == example.result) << set->name;
    }
  }
}

std::string describe(const ir::Convolution& convolution) {
  std::string text = fmt::format("pass {}, batch {}, {} -> {}", static_cast<int>(convolution.pass), convolution.batch,
                                 convolution.in_channels, convolution.out_channels);
  for (const auto& [input, output, taps, stride, dilation, padding] : convolution.windows) {
    text += fmt::format(", window {{{}, {}, {}, {}, {}, {}}}", input, output, taps, stride, dilation, padding);
  }
  return text;
}

void check_every_pass(ir::Convolution convolution, std::mt19937& random) {
  for (const Pass pass : kPasses) {
    convolution.pass = pass;
    SCOPED_TRACE(describe(convolution));
    const Example example = example_of(convolution, random);
    for (const InstructionSet* set : instruction_sets()) {
      MicroKernels<float> direct = set->float32;
      direct.winograd = {};
      EXPECT_TRUE(run<float>(*prepare_convolution(convolution, direct), example) == example.result) << set->name;
      EXPECT_TRUE(run<float>(*prepare_convolution(convolution, direct, kReused), example) == example.result)
          << set->name;
      EXPECT_TRUE(run<double>(*prepare_convolution(convolution, set->float64), example) == example.result) << set->name;
    }
  }
}

ir::Convolution same(int64_t batch, int64_t size, int64_t taps, int64_t in, int64_t out) {
  const ir::Window window = {.input = size, .output = size, .taps = taps, .padding = (taps - 1) / 2};
  return {.batch = batch, .in_channels = in, .out_channels = out, .windows = {window, window}};
}

// The largest error, as a share of the largest value.
double relative_error(const Values& actual, const Values& expected) {
  double error = 0;
  double largest = 1;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(actual[i])) return kInfinity;
    error = std::max(error, std::abs(actual[i] - expected[i]));
    largest = std::max(largest, std::abs(expected[i]));
  }
  return error / largest;
}

// Checks the passes that the transforms compute themselves, at every size of tile that fits the filter.
void check_winograd(ir::Convolution convolution, std::mt19937& random) {
  const auto& [height, width] = convolution.windows;
  const PixelStrides strides = dense_strides(height.output, width.output, convolution.out_channels);
  for (const Pass pass : {Pass::kForward, Pass::kFilterGradient}) {
    convolution.pass = pass;
    SCOPED_TRACE(describe(convolution));
    const Example example = example_of(convolution, random);
    for (const InstructionSet* set : instruction_sets()) {
      if (std::min(convolution.in_channels, convolution.out_channels) < set->float32.lanes) continue;
      for (const WinogradTransforms& transforms : set->float32.winograd) {
        if (transforms.taps != height.taps) continue;
        const auto contraction = prepare_winograd(convolution, strides, transforms, set->float32);
        const double error = relative_error(run<float>(*contraction, example), example.result);
        EXPECT_LT(error, kWinogradError) << set->name << ", tiles of " << transforms.outputs;
        // Reading a guard would fall back to the direct method, whose result is exact. So is that of the smallest tile.
        EXPECT_TRUE(error > 0 || transforms.outputs == 2);
        if (pass != Pass::kForward) continue;
        // The bits may depend on the number of threads, and on nothing else.
        const auto result_with = [&](const Usage& usage) {
          return run<float>(*prepare_winograd(convolution, strides, transforms, set->float32, usage), example);
        };
        const Values arranged = result_with(kReused);
        EXPECT_LT(relative_error(arranged, example.result), kWinogradError);
        EXPECT_TRUE(arranged == result_with({.threads = kReused.threads}));
      }
    }
  }
}

TEST(Dot, SmallShapes) {
  std::mt19937 random(1);
  const auto extent = [&] { return pick(random, 1, std::array{2, 12, 40, 70}[random() % 4]); };
  for (int i = 0; i < 100; ++i) check_every_transpose({pick(random, 1, 3), extent(), extent(), extent()}, random);
}

TEST(Dot, ShapesOfSeveralBlocks) {
  std::mt19937 random(2);
  for (const auto [m, n, k] :
       {Extents{501, 33, 19}, Extents{13, 2100, 9}, Extents{21, 131, 530}, Extents{50, 10, 1700}, Extents{1, 1, 20001},
        Extents{1, 300, 301}, Extents{300, 1, 301}, Extents{150, 151, 1}, Extents{9, 7, 3000}, Extents{790, 10, 35},
        Extents{2000, 9, 5}, Extents{5, 512, 300}, Extents{230, 280, 45}, Extents{20, 700, 600}, Extents{2, 528, 1003},
        Extents{20, 20, 300}, Extents{40, 11, 49}}) {
    check_every_transpose({1, m, n, k}, random);
  }
}

TEST(Dot, OperandsOfManyZeros) {
  std::mt19937 random(12);
  for (const auto [m, n, k] : {Extents{16, 128, 130}, Extents{300, 131, 33}, Extents{131, 401, 70},
                               Extents{17, 200, 1100}, Extents{531, 137, 65}, Extents{129, 17, 200}}) {
    for (const Sparse sparse : {Sparse::kFirst, Sparse::kSecond}) check_every_transpose({1, m, n, k}, random, sparse);
  }
}

TEST(Dot, SkipsZerosUnlessTheyMeetAnInfinity) {
  static int full_blocks = 0;
  std::mt19937 random(13);
  const ir::Dot dot = {1, 140, 133, 70};
  for (const InstructionSet* set : instruction_sets()) {
    static const MicroKernels<float>* real = nullptr;
    real = &set->float32;
    MicroKernels<float> counting = *real;
    counting.multiply_panels = [](const PanelProduct<float>& product) {
      ++full_blocks;
      real->multiply_panels(product);
    };
    const auto contraction = prepare_dot(dot, counting, {.threads = 1});
    for (const Sparse sparse : {Sparse::kFirst, Sparse::kSecond}) {
      Example example = example_of(dot, random, sparse);
      full_blocks = 0;
      EXPECT_TRUE(run<float>(*contraction, example) == example.result);
      EXPECT_EQ(full_blocks, 0) << set->name;

      (sparse == Sparse::kFirst ? example.second : example.first).back() = kInfinity;
      example = example_of(dot, example.first, example.second);
      const auto is_same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
      EXPECT_TRUE(std::ranges::equal(run<float>(*contraction, example), example.result, is_same)) << set->name;
    }
  }
}

TEST(Dot, RoundsItsWeightsAndKeepsThemInPairs) {
  std::mt19937 random(9);
  for (int i = 0; i < 60; ++i) {
    const ir::Dot dot{1, pick(random, 1, 16), pick(random, 1, 400), pick(random, 1, 150), false, i % 2 == 0};
    Example example = example_of(dot, random);
    for (double& weight : example.second) weight *= 1.001;
    const Weights weights{DType::kFloat32, dot.k * dot.n};
    for (const InstructionSet* set : instruction_sets()) {
      SCOPED_TRACE(fmt::format("{}, case {}", set->name, i));
      EXPECT_TRUE(run<float>(*with_rounding(prepare_paired(dot, *set, kReused), weights), example) == example.result);
      EXPECT_TRUE(run<float>(*with_rounding(prepare_dot(dot, set->float32, kReused), weights), example) ==
                  example.result);
    }
  }
}

TEST(Convolution, AnyWindow) {
  std::mt19937 random(3);
  const auto window = [&] {
    return ir::Window{pick(random, 1, 9), pick(random, 1, 6), pick(random, 1, 4),
                      pick(random, 1, 4), pick(random, 1, 3), pick(random, 0, 4)};
  };
  const auto channels = [&] { return pick(random, 1, random() % 3 == 0 ? 35 : 4); };
  for (int i = 0; i < 150; ++i) {
    check_every_pass({Pass::kForward, pick(random, 1, 3), channels(), channels(), {window(), window()}}, random);
    const int64_t depth = pick(random, 1, 70);
    if (i % 3 == 0)
      check_every_pass({Pass::kForward, pick(random, 1, 3), depth, depth, {window(), window()}, true}, random);
  }
}

TEST(Convolution, ShapesOfSeveralBlocks) {
  std::mt19937 random(4);
  check_every_pass({Pass::kForward, 2, 40, 40, same(2, 17, 3, 40, 40).windows, true}, random);
  check_every_pass(same(3, 27, 5, 1, 16), random);
  check_every_pass(same(37, 6, 3, 2, 5), random);
  check_every_pass(same(1, 3, 3, 33, 128), random);
  check_every_pass({Pass::kForward, 2, 2, 3, {{{3, 2, 2}, {1301, 1301, 3, 1, 2, 2}}}}, random);
  check_every_pass({Pass::kForward, 2, 3, 8, {{{61, 30, 3, 2}, {61, 30, 3, 2}}}}, random);
}

TEST(Convolution, FewChannelsOnOneSide) {
  std::mt19937 random(7);
  check_every_pass(same(5, 13, 5, 1, 32), random);
  check_every_pass(same(2, 25, 3, 19, 3), random);
  check_every_pass({Pass::kForward, 2, 33, 2, {{{9, 4, 2, 2, 2}, {1201, 601, 3, 2, 1, 1}}}}, random);
}

TEST(Winograd, AnyPaddingAndChannels) {
  std::mt19937 random(8);
  for (int i = 0; i < 30; ++i) {
    const int64_t taps = i % 2 == 0 ? 3 : 5;
    const auto window = [&] {
      const int64_t input = pick(random, 1, 12);
      const int64_t padding = pick(random, 0, taps - 1);
      return ir::Window{input, pick(random, 1, input + padding), taps, 1, 1, padding};
    };
    check_winograd({Pass::kForward, pick(random, 1, 3), pick(random, 4, 24), pick(random, 4, 24), {window(), window()}},
                   random);
  }
}

TEST(Winograd, ShapesOfSeveralBlocks) {
  std::mt19937 random(9);
  check_winograd(same(30, 8, 3, 16, 16), random);
  check_winograd(same(27, 6, 5, 16, 16), random);
  check_winograd(same(1, 5, 3, 128, 131), random);
  check_winograd(same(1, 24, 3, 16, 72), random);
}

TEST(Winograd, IsChosenForLargeWorkAndRepeatsItsBits) {
  std::mt19937 random(10);
  ir::Convolution convolution = same(4, 14, 5, 32, 32);
  convolution.windows[1].output = 10;
  convolution.windows[1].padding = 0;
  for (const Pass pass : kPasses) {
    convolution.pass = pass;
    const Example example = example_of(convolution, random);
    const Values result = run<float>(*prepare(convolution, DType::kFloat32), example);
    EXPECT_GT(relative_error(result, example.result), 0);
    EXPECT_LT(relative_error(result, example.result), kWinogradError);
    EXPECT_TRUE(run<float>(*prepare(convolution, DType::kFloat32), example) == result);
  }
}

TEST(Winograd, IsNotChosenForSmallWorkOrWindowsOfPadding) {
  const MicroKernels<float>& kernels = instruction_sets().front()->float32;
  EXPECT_EQ(choose_winograd(same(1, 8, 3, 16, 16), kernels), nullptr);
  ir::Convolution convolution = same(64, 28, 3, 64, 64);
  convolution.windows[0].padding = 3;
  EXPECT_EQ(choose_winograd(convolution, kernels), nullptr);
  convolution.windows[0].padding = 1;
  convolution.windows[1].output = 30;
  EXPECT_EQ(choose_winograd(convolution, kernels), nullptr);
}

TEST(Winograd, KeepsInfinitiesWhereTheyBelong) {
  std::mt19937 random(11);
  ir::Convolution convolution = same(4, 16, 3, 32, 32);
  ASSERT_NE(choose_winograd(convolution, instruction_sets().front()->float32), nullptr);
  for (const Pass pass : kPasses) {
    convolution.pass = pass;
    Example example = example_of(convolution, random);
    example.first[(3 * 256 + 5 * 16 + 6) * 32 + 9] = kInfinity;
    std::ranges::replace(example.second, 0, 1);
    EXPECT_TRUE(run<float>(*prepare(convolution, DType::kFloat32), example) ==
                convolve(convolution, example.first, example.second));
  }
}

TEST(Convolution, Pointwise) {
  std::mt19937 random(5);
  ir::Convolution convolution = same(2, 5, 1, 7, 19);
  for (const Pass pass : kPasses) {
    convolution.pass = pass;
    const Example example = example_of(convolution, random);
    EXPECT_EQ(run<float>(*prepare(convolution, DType::kFloat32), example), example.result);
    EXPECT_EQ(run<double>(*prepare(convolution, DType::kFloat64), example), example.result);
  }
}

TEST(Convolution, RefusesAnEnormousWindow) {
  const ir::Window window = {.input = 4, .output = 4, .taps = 3, .dilation = 2000000000, .padding = 2000000000};
  EXPECT_THROW(prepare(ir::Convolution{Pass::kForward, 1, 8, 8, {window, window}}, DType::kFloat32), Error);
}

TEST(Contraction, RunsOnSeveralThreadsAtOnce) {
  std::mt19937 random(6);
  const ir::Dot dot = {.m = 70, .n = 90, .k = 110};
  const Example example = example_of(dot, random);
  const auto contraction = prepare(dot, DType::kFloat32);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) EXPECT_TRUE(run<float>(*contraction, example) == example.result);
    });
  }
}

}  // namespace
}  // namespace tensormill::cpu
