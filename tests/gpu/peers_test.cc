// The order of work between two GPUs. The simulator runs nothing until it must, so each missing wait shows.
#include <gtest/gtest.h>

#include <thread>

#include "devices/gpu/gpu_device.h"

namespace tensormill::gpu {
namespace {

class Peers : public testing::Test {
 protected:
  void SetUp() override {
    if (inventory().gpus.size() < 2) GTEST_SKIP() << "It takes two GPUs";
    first_ = GpuDevice({}, 0).memory();
    second_ = GpuDevice({}, 1).memory();
  }

  static Tensor filled(double value) { return Tensor::filled(DType::kFloat32, {1000}, value); }

  DeviceMemory* first_ = nullptr;
  DeviceMemory* second_ = nullptr;
};

TEST_F(Peers, ACopyFollowsTheWorkOfItsSource) { EXPECT_TRUE(filled(1).in(first_).in(second_).on_host() == filled(1)); }

TEST_F(Peers, TheSourcesBlockMayBeReusedAtOnce) {
  const Tensor copy = filled(2).in(first_).in(second_);
  EXPECT_TRUE(filled(3).in(first_).on_host() == filled(3));
  EXPECT_TRUE(copy.on_host() == filled(2));
}

TEST_F(Peers, TwoThreadsCopyInOppositeDirections) {
  const auto send = [](DeviceMemory* from, DeviceMemory* to, int value) {
    Tensor tensor = filled(value).in(from);
    for (int trip = 0; trip < 2000; ++trip) tensor = tensor.in(to).in(from);
    EXPECT_TRUE(tensor.on_host() == filled(value));
  };
  const std::jthread there(send, first_, second_, 4);
  send(second_, first_, 5);
}

}  // namespace
}  // namespace tensormill::gpu
