// Holds a driver to what gpu::Driver promises: the one that TENSORMILL_GPU_LIBRARY names, or else NVIDIA's.
#include "devices/gpu/driver.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/float16.h"

namespace tensormill::gpu {
namespace {

using Bytes = std::vector<uint8_t>;
using Values = std::vector<double>;
using Pass = ir::Convolution::Pass;

struct Found {
  Driver* driver = nullptr;
  std::string why_none;
};

Found find_driver() {
  const char* named = std::getenv("TENSORMILL_GPU_LIBRARY");
  const std::string path =
      named != nullptr
          ? named
          : std::filesystem::read_symlink("/proc/self/exe").replace_filename("libtensormill_cuda.so").string();
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) throw not_found("{}", dlerror());
  std::vector<Driver*> drivers;
  try {
    reinterpret_cast<decltype(&tensormill_find_gpus)>(dlsym(library, "tensormill_find_gpus"))(drivers);
  } catch (const Error& error) {
    if (error.code() != Code::kUnavailable) throw;
    return {nullptr, error.what()};
  }
  return {drivers.at(0), {}};
}

template <typename T, typename Wide>
struct Format {
  static Bytes encode(const Values& values) {
    Bytes bytes(values.size() * sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) reinterpret_cast<T*>(bytes.data())[i] = T(static_cast<Wide>(values[i]));
    return bytes;
  }

  static Values decode(const Bytes& bytes) {
    Values values(bytes.size() / sizeof(T));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<Wide>(reinterpret_cast<const T*>(bytes.data())[i]);
    return values;
  }
};

struct Number {
  const char* name;
  Precision precision;
  double tolerance;  // As a share of the largest result. That of float32 is too tight for TF32.
  Bytes (*encode)(const Values&);
  Values (*decode)(const Bytes&);
};

template <typename T, typename Wide = float>
constexpr Number number(const char* name, Precision precision, double tolerance) {
  return {name, precision, tolerance, Format<T, Wide>::encode, Format<T, Wide>::decode};
}

constexpr Number kNumbers[] = {
    number<Half>("float16", {DType::kFloat16}, 1e-3),
    number<BFloat16>("bfloat16", {DType::kBFloat16}, 8e-3),
    number<float>("float32", {DType::kFloat32}, 5e-5),
    number<float>("tf32", {DType::kFloat32, true}, 4e-3),
    number<double, double>("float64", {DType::kFloat64}, 1e-12),
};

class DriverTest : public testing::Test {
 protected:
  void SetUp() override {
    static const Found found = find_driver();
    if (found.driver == nullptr) GTEST_SKIP() << found.why_none;
    driver_ = found.driver;
  }

  void TearDown() override {
    for (void* memory : allocations_) driver_->free(memory);
  }

  uint8_t* allocate(size_t bytes) { return static_cast<uint8_t*>(allocations_.emplace_back(driver_->allocate(bytes))); }

  uint8_t* upload(const Bytes& bytes) {
    uint8_t* memory = allocate(bytes.size());
    driver_->upload(memory, bytes.data(), bytes.size());
    return memory;
  }

  Bytes download(const void* memory, size_t size) {
    Bytes bytes(size);
    driver_->download(bytes.data(), memory, size);
    return bytes;
  }

  // A prime period, so that a chunk in the wrong place shows.
  Bytes random_bytes(size_t size) {
    Bytes bytes(size);
    const size_t period = std::min<size_t>(size, 4099);
    for (size_t i = 0; i < period; ++i) bytes[i] = random_();
    for (size_t i = period; i < size; i += period) std::memcpy(&bytes[i], bytes.data(), std::min(period, size - i));
    return bytes;
  }

  Job copying(void* to, const void* from, size_t size, std::vector<int> after = {}) {
    return {[=, this] { driver_->copy(to, from, size); }, std::move(after)};
  }

  Driver* driver_ = nullptr;
  std::mt19937 random_{7};
  std::vector<void*> allocations_;
};

TEST_F(DriverTest, AllocatesAlignedMemoryOrNone) {
  EXPECT_GE(driver_->properties().capability, 75);
  for (size_t size : {1, 1000}) {
    const auto address = reinterpret_cast<uintptr_t>(allocate(size));
    EXPECT_NE(address, 0);
    EXPECT_EQ(address % 256, 0);
  }
  EXPECT_EQ(driver_->allocate(2 * driver_->properties().memory_bytes), nullptr);
}

TEST_F(DriverTest, CopiesEverySizeThereAndBack) {
  for (size_t size : {1, 4, 32 << 10, (32 << 10) + 1, (512 << 10) + 1, 4 << 20, 8 << 20, (13 << 20) + 5}) {
    const Bytes bytes = random_bytes(size);
    uint8_t* copy = allocate(size + 3) + 3;
    driver_->copy(copy, upload(bytes), size);
    EXPECT_TRUE(download(copy, size) == bytes) << size;
  }
}

// The long copies keep the stream busy, so that uploads arrive before earlier work has read their destination.
TEST_F(DriverTest, UploadsKeepTheirPlaceInTheStream) {
  constexpr size_t kLongCopy = 16 << 20;
  constexpr int kRounds = 4;
  uint8_t* ballast = allocate(2 * kLongCopy);
  for (size_t size : {100, 100'000, 5'000'000}) {
    uint8_t* target = allocate(size);
    uint8_t* history = allocate(kRounds * size);
    auto* shared = static_cast<uint8_t*>(driver_->allocate_shared(size));
    const Bytes expected = random_bytes(kRounds * size);
    for (int round = 0; round < kRounds; ++round) {
      std::memcpy(shared, &expected[round * size], size);
      driver_->upload(target, shared, size);
      std::memset(shared, 0, size);
      for (int i = 0; i < 4; ++i) driver_->copy(ballast, ballast + kLongCopy, kLongCopy);
      driver_->copy(history + round * size, target, size);
    }
    EXPECT_TRUE(download(history, expected.size()) == expected) << size;
  }
}

TEST_F(DriverTest, AnEventIsReachedAfterEarlierWork) {
  const auto event = driver_->make_event();
  event->wait();
  const Bytes bytes = random_bytes(1 << 20);
  void* shared = driver_->allocate_shared(bytes.size());
  driver_->copy(shared, upload(bytes), bytes.size());
  driver_->record(*event);
  std::thread([&] { event->wait(); }).join();
  EXPECT_EQ(std::memcmp(shared, bytes.data(), bytes.size()), 0);
}

TEST_F(DriverTest, ARecordingFollowsItsDependenciesInEachLaunch) {
  constexpr size_t kHalf = 1 << 20;
  const Bytes untouched = random_bytes(2 * kHalf);
  uint8_t* source = allocate(2 * kHalf);
  uint8_t* middle = upload(untouched);
  void* shared = driver_->allocate_shared(2 * kHalf);
  const auto event = driver_->make_event();
  const auto publish = [&] {
    driver_->copy(shared, middle, 2 * kHalf);
    driver_->record(*event);
  };
  const std::vector<Job> jobs{copying(middle, source, kHalf),
                              copying(middle + kHalf, source + kHalf, kHalf),
                              {[] {}, {0, 1}},
                              {publish, {0, 2}}};
  const auto recording = driver_->record(jobs);
  EXPECT_TRUE(download(middle, 2 * kHalf) == untouched);

  for (int round = 0; round < 3; ++round) {
    const Bytes bytes = random_bytes(2 * kHalf);
    driver_->upload(source, bytes.data(), bytes.size());
    recording->launch();
    event->wait();
    EXPECT_EQ(std::memcmp(shared, bytes.data(), bytes.size()), 0) << round;
  }
}

TEST_F(DriverTest, ARecordingMayBeEmptyOrDestroyedWhileQueued) {
  driver_->record(std::vector<Job>{})->launch();
  const Bytes bytes = random_bytes(1 << 20);
  uint8_t* copy = allocate(bytes.size());
  driver_->record(std::vector{copying(copy, upload(bytes), bytes.size())})->launch();
  EXPECT_TRUE(download(copy, bytes.size()) == bytes);
}

TEST_F(DriverTest, AJobThatThrowsLeavesTheStreamUsable) {
  const Bytes bytes = random_bytes(64);
  uint8_t* copy = allocate(64);
  std::vector<Job> jobs{copying(copy, upload(bytes), 64), {[] { throw cancelled("Stop"); }, {0}}};
  EXPECT_THROW(driver_->record(jobs), Error);
  jobs.pop_back();
  driver_->record(jobs)->launch();
  EXPECT_EQ(download(copy, 64), bytes);
}

TEST_F(DriverTest, OtherThreadsDoNotDisturbARecording) {
  const Bytes bytes = random_bytes(64);
  uint8_t* middle = allocate(64);
  uint8_t* copy = allocate(64);
  void* spare = driver_->allocate(1 << 22);
  std::thread freeing;
  const auto disturb = [&] {
    freeing = std::thread([&] { driver_->free(spare); });
    std::thread([&] {
      allocate(1 << 22);
      driver_->allocate_shared(64);
      driver_->prepare(ir::Dot{1, 8, 8, 8}, {});
    }).join();
  };
  const auto recording =
      driver_->record(std::vector{copying(middle, upload(bytes), 64), {disturb, {}}, copying(copy, middle, 64, {0})});
  freeing.join();
  recording->launch();
  EXPECT_EQ(download(copy, 64), bytes);
}

class ProductTest : public DriverTest, public testing::WithParamInterface<Number> {
 protected:
  Values random_values(int64_t count) {
    Values values(count);
    for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random_);
    return GetParam().decode(GetParam().encode(values));
  }

  // Its first run is in a recording, and a direct one must give the same bits.
  void check(const Product& product, const Values& first, const Values& second, const Values& expected,
             const void* bias = nullptr) {
    const Number& number = GetParam();
    const void* a = upload(number.encode(first));
    const void* b = upload(number.encode(second));
    const Bytes poison = number.encode(Values(expected.size(), NAN));
    void* recorded = upload(poison);
    void* direct = upload(poison);
    void* scratch = allocate(product.scratch_bytes() + 1);
    driver_->record(std::vector<Job>{{[&] { product.launch(a, b, bias, recorded, scratch); }, {}}})->launch();
    product.launch(a, b, bias, direct, scratch);

    const Bytes bytes = download(recorded, poison.size());
    EXPECT_TRUE(download(direct, poison.size()) == bytes);
    const Values actual = number.decode(bytes);
    double largest = 0;
    for (double value : expected) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(actual[i], expected[i], number.tolerance * largest) << i;
  }

  void check(const ir::Dot& dot) {
    const auto [batch, m, n, k, transpose_a, transpose_b] = dot;
    SCOPED_TRACE(fmt::format("batch {} m {} n {} k {} transposes {} {}", batch, m, n, k, transpose_a, transpose_b));
    const Values a = random_values(batch * m * k);
    const Values b = random_values(batch * k * n);
    Values c(batch * m * n);
    for (int64_t at = 0; at < batch * m * n; ++at) {
      const int64_t matrix = at / (m * n), i = at / n % m, j = at % n;
      for (int64_t s = 0; s < k; ++s) {
        c[at] += a[matrix * m * k + (transpose_a ? s * m + i : i * k + s)] *
                 b[matrix * k * n + (transpose_b ? j * k + s : s * n + j)];
      }
    }
    check(*driver_->prepare(dot, GetParam().precision), a, b, c);

    const Values bias = random_values(n);
    for (int64_t at = 0; at < batch * m * n; ++at) c[at] += bias[at % n];
    try {
      check(*driver_->prepare(BiasedDot{dot}, GetParam().precision), a, b, c, upload(GetParam().encode(bias)));
    } catch (const Error& error) {
      if (error.code() != Code::kUnimplemented) throw;
    }
  }

  void check(ir::Convolution convolution) {
    const auto& [rows, columns] = convolution.windows;
    const int64_t in = convolution.in_channels, out = convolution.out_channels;
    const int64_t depth = convolution.is_depthwise ? 1 : in, taps = rows.taps * columns.taps;
    const int64_t pixels = convolution.batch * rows.output * columns.output;
    const Values x = random_values(convolution.batch * rows.input * columns.input * in);
    const Values w = random_values(out * taps * depth);
    const Values dy = random_values(pixels * out);
    Values y(dy.size()), dx(x.size()), dw(w.size());
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t row =
            pixel / columns.output % rows.output * rows.stride + tap / columns.taps * rows.dilation - rows.padding;
        const int64_t column =
            pixel % columns.output * columns.stride + tap % columns.taps * columns.dilation - columns.padding;
        if (row < 0 || row >= rows.input || column < 0 || column >= columns.input) continue;
        const int64_t source = (pixel / (rows.output * columns.output) * rows.input + row) * columns.input + column;
        for (int64_t pair = 0; pair < out * depth; ++pair) {
          const int64_t o = pair / depth, i = pair % depth;
          const int64_t x_at = source * in + (convolution.is_depthwise ? o : i);
          const int64_t w_at = (o * taps + tap) * depth + i, y_at = pixel * out + o;
          y[y_at] += x[x_at] * w[w_at];
          dx[x_at] += dy[y_at] * w[w_at];
          dw[w_at] += x[x_at] * dy[y_at];
        }
      }
    }
    const auto check_pass = [&](Pass pass, const Values& first, const Values& second, const Values& expected) {
      SCOPED_TRACE(fmt::format("pass {} channels {} to {}", static_cast<int>(pass), in, out));
      convolution.pass = pass;
      std::unique_ptr<const Product> product;
      EXPECT_NO_THROW(product = driver_->prepare(convolution, GetParam().precision));
      if (product) check(*product, first, second, expected);
    };
    check_pass(Pass::kForward, x, w, y);
    check_pass(Pass::kInputGradient, dy, w, dx);
    check_pass(Pass::kFilterGradient, x, dy, dw);
  }
};

ir::Window window(int64_t input, int64_t taps, int64_t padding, int64_t stride = 1, int64_t dilation = 1) {
  return {input, (input + 2 * padding - (taps - 1) * dilation - 1) / stride + 1, taps, stride, dilation, padding};
}

TEST_P(ProductTest, Dots) {
  for (ir::Dot dot :
       {ir::Dot{1, 1, 1, 1}, {1, 5, 7, 3}, {1, 1, 9, 33}, {3, 7, 1, 5}, {2, 32, 48, 64}, {1, 8, 8, 2048}}) {
    for (int transposes = 0; transposes < 4; ++transposes) {
      dot.transpose_a = (transposes & 1) != 0;
      dot.transpose_b = (transposes & 2) != 0;
      check(dot);
    }
  }
}

TEST_P(ProductTest, MoreMatricesThanAGridHasRows) { check(ir::Dot{66000, 1, 2, 1}); }

TEST_P(ProductTest, Convolutions) {
  check({Pass::kForward, 2, 16, 32, {window(6, 3, 1), window(6, 3, 1)}});
  check({Pass::kForward, 3, 3, 5, {window(10, 3, 1, 2), window(7, 2, 0)}});
  check({Pass::kForward, 1, 1, 4, {window(9, 3, 2, 1, 2), window(8, 2, 0, 1, 3)}});
  check({Pass::kForward, 2, 8, 16, {window(6, 1, 0, 2), window(6, 1, 0, 2)}});
}

TEST_P(ProductTest, DepthwiseConvolutions) {
  check({Pass::kForward, 2, 16, 16, {window(8, 3, 1), window(8, 3, 1)}, true});
  check({Pass::kForward, 1, 5, 5, {window(9, 3, 1, 2), window(6, 2, 0, 2)}, true});
}

INSTANTIATE_TEST_SUITE_P(Driver, ProductTest, testing::ValuesIn(kNumbers),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace tensormill::gpu
