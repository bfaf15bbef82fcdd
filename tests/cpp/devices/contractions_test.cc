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

Example example_of(const ir::Dot& dot, std::mt19937& random) {
  const auto [batch, m, n, k, transpose_a, transpose_b] = dot;
  Example example = {integers(random, batch * m * k), integers(random, batch * k * n), Values(batch * m * n)};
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

Values convolve(const ir::Convolution& convolution, const Values& first, const Values& second) {
  const auto& [pass, batch, in, out, windows] = convolution;
  const auto& [height, width] = windows;
  Values result(pass == Pass::kForward         ? batch * height.output * width.output * out
                : pass == Pass::kInputGradient ? batch * height.input * width.input * in
                                               : height.taps * width.taps * in * out);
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
        for (int64_t y = pixel * out, w = (tap * in + i) * out; y < (pixel + 1) * out; ++y, ++w) {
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
  const auto& [pass, batch, in, out, windows] = convolution;
  const auto& [height, width] = windows;
  const int64_t input = batch * height.input * width.input * in;
  const int64_t output = batch * height.output * width.output * out;
  Example example = {integers(random, pass == Pass::kInputGradient ? output : input),
                     integers(random, pass == Pass::kFilterGradient ? output : height.taps * width.taps * in * out)};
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
  const auto scratch = allocate(contraction.scratch_bytes() + guard.size());
  std::memset(scratch.get(), 0xff, contraction.scratch_bytes() + guard.size());
  contraction.run(first.data(), second.data(), result.data(), scratch.get());
  EXPECT_TRUE(result.guards_intact());
  EXPECT_EQ(std::string(static_cast<char*>(scratch.get()) + contraction.scratch_bytes(), guard.size()), guard);
  return result.values();
}

// Checks both dtypes on every instruction set.
template <typename Prepare>
void expect_exact(const Example& example, const Prepare& prepare) {
  for (const InstructionSet* set : instruction_sets()) {
    EXPECT_TRUE(run<float>(*prepare(set->float32), example) == example.result) << set->name << " float32";
    EXPECT_TRUE(run<double>(*prepare(set->float64), example) == example.result) << set->name << " float64";
  }
}

void check_every_transpose(ir::Dot dot, std::mt19937& random) {
  for (const int transposes : {0, 1, 2, 3}) {
    dot.transpose_a = (transposes & 1) != 0;
    dot.transpose_b = (transposes & 2) != 0;
    SCOPED_TRACE(fmt::format("{} of {}x{}x{}, transposes {}", dot.batch, dot.m, dot.k, dot.n, transposes));
    expect_exact(example_of(dot, random), [&](const auto& kernels) { return prepare_dot(dot, kernels); });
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
    expect_exact(example_of(convolution, random),
                 [&](const auto& kernels) { return prepare_direct(convolution, kernels); });
  }
}

ir::Convolution same(int64_t batch, int64_t size, int64_t taps, int64_t in, int64_t out) {
  const ir::Window window = {.input = size, .output = size, .taps = taps, .padding = (taps - 1) / 2};
  return {.batch = batch, .in_channels = in, .out_channels = out, .windows = {window, window}};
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
        Extents{1, 300, 301}, Extents{300, 1, 301}, Extents{150, 151, 1}, Extents{9, 7, 3000}, Extents{790, 10, 35}}) {
    check_every_transpose({1, m, n, k}, random);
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
  }
}

TEST(Convolution, ShapesOfSeveralBlocks) {
  std::mt19937 random(4);
  check_every_pass(same(3, 27, 5, 1, 16), random);
  check_every_pass(same(37, 6, 3, 2, 5), random);
  check_every_pass(same(1, 3, 3, 33, 128), random);
  check_every_pass({Pass::kForward, 2, 2, 3, {{{3, 2, 2}, {1301, 1301, 3, 1, 2, 2}}}}, random);
  check_every_pass({Pass::kForward, 2, 3, 8, {{{61, 30, 3, 2}, {61, 30, 3, 2}}}}, random);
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
