// How a GPU's executables fail, wait and share the device.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <optional>
#include <thread>

#include "compiler/evaluator.h"
#include "devices/gpu/gpu_device.h"
#include "gpu/comparison.h"
#include "gpu_simulator/simulator.h"

namespace tensormill::gpu {
namespace {

using enum DType;
using ir::Value;

template <typename Action>
std::optional<ir::InstructionError> failure_of(Action action) {
  try {
    action();
  } catch (const ir::InstructionError& error) {
    return error;
  }
  return std::nullopt;
}

TEST(Checks, FailAsOnTheCpuAndUpdateNothing) {
  Case test;
  const Value steps = test.integers(kInt64, {});
  const Value table = test.integers(kFloat32, {50, 8});
  const Value indices = test.integers(kInt32, {3000}, 0, 49);
  const Value rate = test.input(Tensor::scalar(0.5F));
  const Value image = test.integers(kFloat32, {8});
  const Value totals = test.integers(kInt32, {2});
  test.builder().set_origin(3);
  check(rate > 0, "The rate is {} at step {}", {rate, steps}, Code::kOutOfRange);
  test.builder().set_origin(7);
  test.update(steps, steps + 1);
  test.update(table, scatter(ir::Fn::kAdd, table, checked_indices(indices, 50), rate));
  // A library call and a reduction in parts, which could each write straight to a variable.
  const ir::Window window{.input = 8, .output = 8, .taps = 3, .padding = 1};
  const ir::Convolution geometry{.batch = 1, .in_channels = 1, .out_channels = 1, .windows = {window, {}}};
  test.update(image, convolve(test.integers(kFloat32, {8}), test.integers(kFloat32, {3}), geometry));
  test.update(totals, sum(test.integers(kInt32, {2, 30000}), {1}));
  test.output(sum(table, {0}));
  const ir::Program program = test.finish();

  const std::vector<Tensor>& good = test.inputs();
  std::vector<Tensor> bad_index = good;
  bad_index[2] = good[2].clone();
  bad_index[2].data<int32_t>()[1700] = 1 << 30;
  bad_index[2].data<int32_t>()[2900] = -1;
  std::vector<Tensor> both_bad = bad_index;
  both_bad[3] = Tensor::scalar(-1.5F);

  for (const Placement placement : {Placement::kDevice, Placement::kHost}) {
    const auto executable = test_device().compile(program);
    for (int round = 0; round < 3; ++round) {
      for (const std::vector<Tensor>& inputs : {bad_index, both_bad}) {
        const Call call(program, inputs, placement);
        const auto expected = failure_of([&] { ir::evaluate(program, inputs); });
        const auto actual = failure_of([&] { call.run(*executable); });
        ASSERT_TRUE(expected && actual);
        EXPECT_STREQ(actual->what(), expected->what());
        EXPECT_EQ(actual->code(), expected->code());
        EXPECT_EQ(actual->origin(), expected->origin());
        const std::vector<Tensor> results = call.results();
        EXPECT_TRUE(std::vector(results.begin() + 1, results.end()) == inputs);
      }
      EXPECT_EQ(Call(program, good, placement).run(*executable).results()[1].number(), good[0].number() + 1);
    }
  }
}

testing::AssertionResult device_works() {
  Case test;
  test.output(sum(test.integers(kFloat32, {100, 100}), {0}));
  return test.matches();
}

MATCHER(IsOutOfMemory, "") { return arg.code() == Code::kResourceExhausted; }

TEST(OutOfMemory, ForATensorOrATemporaryLeavesTheDeviceWorking) {
  Device& device = test_device();
  const auto bytes = static_cast<int64_t>(inventory().gpus[0].memory_bytes);
  EXPECT_THAT([&] { Tensor(kUInt8, {bytes + 1}, device.memory()); }, testing::Throws<Error>(IsOutOfMemory()));
  EXPECT_TRUE(device_works());

  // A product's result has to be stored.
  const auto n = static_cast<int64_t>(std::sqrt(bytes));
  Case test;
  const Value x = test.integers(kFloat32, {n, 2});
  test.output(reduce(ir::Fn::kMax, dot(x, x, {1, n, n, 2, false, true}), {1}));
  const ir::Program program = test.finish();
  EXPECT_THAT([&] { Call(program, test.inputs()).run(*device.compile(program)); },
              testing::Throws<Error>(IsOutOfMemory()));
  EXPECT_TRUE(device_works());
}

TEST(OutOfMemory, FreedTensorsMakeRoomForALargerOne) {
  DeviceMemory* const memory = test_device().memory();
  const auto tenth = static_cast<int64_t>(inventory().gpus[0].memory_bytes / 10);
  std::vector<Tensor> small;
  for (int i = 0; i < 6; ++i) small.emplace_back(kUInt8, Dims{tenth}, memory);
  small.clear();
  EXPECT_NO_THROW(Tensor(kUInt8, {6 * tenth}, memory));
  EXPECT_TRUE(device_works());
}

// A step of several kernels and a product, which adds one to each weight.
ir::Program training_step(Case& test) {
  const Value weights = test.integers(kFloat32, {3, 4, 4});
  const ir::Window window{.input = 8, .output = 6, .taps = 3};
  const ir::Convolution geometry{.batch = 2, .in_channels = 4, .out_channels = 4, .windows = {window, {}}};
  const Value y = cast(map(ir::Fn::kRound, convolve(test.integers(kFloat32, {2, 8, 4}), weights, geometry)), kInt32);
  test.output(sum(y * sum(y, {1}, true), {3}));
  test.update(weights, weights + 1);
  return test.finish();
}

TEST(Executables, SeveralThreadsRunOneAtOnce) {
  Case test;
  const ir::Program program = training_step(test);
  const auto executable = test_device().compile(program);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const std::vector inputs{Tensor::filled(kFloat32, {3, 4, 4}, thread), test.inputs()[1]};
      const Call call(program, inputs, thread % 2 == 0 ? Placement::kDevice : Placement::kHost);
      for (int step = 0; step < 30; ++step) {
        const Tensor expected = ir::evaluate(program, inputs)[0];
        ASSERT_TRUE(call.run(*executable).results()[0] == expected) << "Step " << step;
      }
    });
  }
}

TEST(Executables, ATracedRunGivesSpansAndTheSameAnswer) {
  Case test;
  const ir::Program program = training_step(test);
  const auto executable = test_device().compile(program);
  std::vector<Monitor::Span> spans;
  const auto traced = Call(program, test.inputs()).run(*executable, 1, &spans).results();
  EXPECT_TRUE(traced == Call(program, test.inputs()).run(*executable).results());
  EXPECT_FALSE(spans.empty());
}

// How many steps a dot and what `finish` makes of it take. They must give the evaluator's results.
size_t steps_after_dot(DType dtype, const std::function<void(Case&, const Value&)>& finish) {
  Case test;
  const Value a = test.integers(dtype, {6, 5}, -3, 3);
  const Value b = test.integers(dtype, {5, 6}, -3, 3);
  finish(test, reshape(cast(dot(widen(a), widen(b), {1, 6, 6, 5}), dtype), {6, 6}));
  const ir::Program program = test.finish();
  EXPECT_TRUE(matches_evaluator(program, test.inputs(), Placement::kDevice, {}, library_device()));
  std::vector<Monitor::Span> spans;
  Call(program, test.inputs()).run(*library_device().compile(program), 1, &spans);
  return spans.size();
}

TEST(Biases, JoinADotOnlyWhereThatSavesAPass) {
  const auto biased = [](Case& test, const Value& y) { return y + test.integers(y.dtype(), {6}); };
  const auto alone = [&](Case& test, const Value& y) { test.output(biased(test, y)); };
  EXPECT_EQ(steps_after_dot(kFloat32, alone), 1);
  EXPECT_EQ(steps_after_dot(kFloat16, alone), 1);
  EXPECT_LE(steps_after_dot(kFloat64, alone), 2);  // The simulator's library refuses it.

  const auto steps = [](const auto& finish) { return steps_after_dot(kFloat32, finish); };
  EXPECT_EQ(steps([](Case& test, const Value& y) { test.output(test.integers(kFloat32, {6}) + y); }), 1);
  EXPECT_EQ(steps([&](Case& test, const Value& y) {
              test.output(dot(biased(test, y), test.integers(kFloat32, {6, 6}), {1, 6, 6, 6}));
            }),
            2);
  EXPECT_EQ(steps([&](Case& test, const Value& y) { test.output(biased(test, y) * 2); }), 2);
  EXPECT_EQ(steps([](Case& test, const Value& y) { test.output(y + test.integers(kFloat32, {6, 1})); }), 2);
  EXPECT_EQ(steps([](Case& test, const Value& y) { test.output(y - test.integers(kFloat32, {6})); }), 2);
  EXPECT_EQ(steps([&](Case& test, const Value& y) { test.output(biased(test, transpose(y, {1, 0}))); }), 2);
  EXPECT_EQ(steps([&](Case& test, const Value& y) { test.update(test.integers(kFloat32, {6, 6}), biased(test, y)); }),
            2);
  EXPECT_EQ(steps([&](Case& test, const Value& y) {
              alone(test, y);
              test.output(y);
            }),
            2);
}

TEST(Executables, RunAgainOnlyWhileTheFirstOutputIsTrue) {
  Case test;
  const Value counter = test.input(Tensor::scalar<int32_t>(0));
  test.output(counter + 1 < 10);
  test.update(counter, counter + 1);
  const ir::Program program = test.finish();
  const auto executable = test_device().compile(program);
  const Call call(program, test.inputs(), Placement::kHost);
  for (int calls = 0; calls < 10; ++calls) {
    if (call.run(*executable, 4).results()[0].number() == 0) break;
  }
  EXPECT_EQ(call.results()[1].number(), 10);
}

TEST(Executables, AWarmRunIsOneReplayAndWaitsForNothing) {
  const char* const library = std::getenv("TENSORMILL_GPU_LIBRARY");
  const auto count = reinterpret_cast<decltype(&tensormill_simulator_count)>(
      dlsym(dlopen(library, RTLD_LAZY), "tensormill_simulator_count"));
  if (count == nullptr) GTEST_SKIP() << "Only the simulator counts its calls";
  const auto counts = [&] {
    return std::array{count("kernels"), count("recordings"), count("replays"), count("waits")};
  };

  Case test;
  const ir::Program program = training_step(test);
  const auto executable = library_device().compile(program);
  const Call call(program, test.inputs());
  for (int step = 0; step < 3; ++step) call.run(*executable).results();
  const auto [kernels, recordings, replays, waits] = counts();
  call.run(*executable);
  EXPECT_THAT(counts(), testing::ElementsAre(kernels, recordings, replays + 1, waits));
}

}  // namespace
}  // namespace tensormill::gpu
