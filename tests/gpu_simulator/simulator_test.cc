// The simulator catches the faults that it exists to catch.
#include "gpu_simulator/simulator.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "base/error.h"

namespace tensormill::simulator {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// A kernel of one argument, %data.
gpu::Driver::Function kernel_of(std::string_view body) {
  return load_module(fmt::format(R"(
    target triple = "nvptx64-nvidia-cuda"
    @tile = internal addrspace(3) global [1024 x i32] undef, align 4
    declare float @__nv_sinf(float)
    define ptx_kernel void @kernel(ptr byval([8 x i8]) align 8 %arguments) {{
      %data = load ptr addrspace(1), ptr %arguments
      %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %mine = getelementptr i32, ptr addrspace(1) %data, i32 %thread
      %slot = getelementptr i32, ptr addrspace(3) @tile, i32 %thread
      {}
      ret void
    }})",
                                 body));
}

class Simulator : public testing::Test {
 protected:
  Simulator() {
    tensormill_find_gpus(gpus_);
    gpu_ = gpus_[0];
    data_ = static_cast<int32_t*>(gpu_->allocate(1024 * sizeof(int32_t)));
  }

  void launch(gpu::Driver::Function kernel, int blocks, int threads, const void* data) {
    gpu_->launch(kernel, blocks, threads, std::as_bytes(std::span(&data, 1)));
  }

  template <typename T = int32_t>
  std::vector<T> download(size_t count) {
    std::vector<T> values(count);
    gpu_->download(values.data(), data_, count * sizeof(T));
    return values;
  }

  void expect_fault(std::string_view message) {
    EXPECT_THAT([&] { download(1); }, ThrowsMessage<Error>(HasSubstr(message)));
  }

  std::vector<gpu::Driver*> gpus_;
  gpu::Driver* gpu_;
  int32_t* data_;
};

TEST_F(Simulator, RunsEveryThreadOfEveryBlockOnce) {
  const std::vector<int32_t> zeros(100);
  gpu_->upload(data_, zeros.data(), sizeof(int32_t) * zeros.size());
  const auto add_block = kernel_of("atomicrmw add ptr addrspace(1) %mine, i32 %block monotonic");
  for (int i = 0; i < 10; ++i) launch(add_block, 12, 100, data_);
  EXPECT_THAT(download(100), Each(660));
}

TEST_F(Simulator, SuppliesLibdeviceAndPoisonsFreshMemory) {
  launch(kernel_of("%x = call float @__nv_sinf(float 1.0) store float %x, ptr addrspace(1) %mine"), 1, 1, data_);
  EXPECT_THAT(download<float>(2), ElementsAre(testing::FloatEq(std::sin(1.0F)), testing::IsNan()));
}

TEST_F(Simulator, ThreadsSeeEachOtherOnlyAfterABarrier) {
  const auto reverses = [&](std::string_view barrier) {
    launch(kernel_of(fmt::format(R"(
      store i32 %thread, ptr addrspace(3) %slot
      {}
      %other = sub i32 1023, %thread
      %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %other
      %x = load i32, ptr addrspace(3) %theirs
      %sum = add i32 %x, %thread
      store i32 %sum, ptr addrspace(1) %mine)",
                                 barrier)),
           3, 1024, data_);
    return download(1024) == std::vector(1024, 1023);
  };
  EXPECT_TRUE(reverses("call void @llvm.nvvm.barrier0()"));
  EXPECT_FALSE(reverses(""));
}

TEST_F(Simulator, ThreadsMustAllMeet) {
  launch(kernel_of(R"(
      %is_first = icmp eq i32 %thread, 0
      br i1 %is_first, label %end, label %meet
    meet:
      call void @llvm.nvvm.barrier0()
      br label %end
    end:)"),
         1, 64, data_);
  expect_fault("do not meet");
}

TEST_F(Simulator, ChecksEachAccess) {
  for (const std::string barrier : {"", "call void @llvm.nvvm.barrier0() "}) {
    const auto store = kernel_of(barrier + "store i32 0, ptr addrspace(1) %mine");
    void* const freed = gpu_->allocate(4096);
    gpu_->free(freed);
    int32_t on_host = 0;
    for (const void* address : std::array<void*, 5>{data_ + 1, data_ - 1, freed, &on_host, gpus_[1]->allocate(4096)}) {
      launch(store, 1, 1024, address);
      expect_fault("not inside a live allocation");
    }
    launch(kernel_of(barrier + "store <2 x i32> zeroinitializer, ptr addrspace(1) %mine, align 8"), 1, 2, data_);
    expect_fault("not a multiple of 8");
    launch(kernel_of(barrier + "store i64 0, ptr addrspace(3) %slot, align 4"), 1, 1024, data_);
    expect_fault("shared array");
  }
}

TEST_F(Simulator, AnEventRunsOnlyItsAncestors) {
  auto* const cells = static_cast<char*>(gpu_->allocate_shared(4));
  std::ranges::copy(std::string_view("abcd"), cells);
  const auto event = gpu_->make_event();
  const std::vector<gpu::Job> jobs{{[&] { gpu_->copy(cells + 3, cells, 1); }},
                                   {[&] { gpu_->copy(cells + 1, cells, 1); }},
                                   {[&] { gpu_->record(*event); }, {1}},
                                   {[&] { gpu_->copy(cells + 2, cells + 1, 1); }, {1}}};
  gpu_->record(jobs)->launch();
  EXPECT_EQ(std::string_view(cells, 4), "abcd");
  event->wait();
  EXPECT_EQ(std::string_view(cells, 4), "aacd");
  download(1);
  EXPECT_EQ(std::string_view(cells, 4), "aaaa");
}

TEST_F(Simulator, JobsThatShareMemoryMustBeOrdered) {
  const auto store = kernel_of("store i32 0, ptr addrspace(1) %mine");
  std::vector<gpu::Job> jobs{
      {[&] { gpu_->copy(data_ + 500, data_ + 99, 4); }}, {[] {}, {0}}, {[&] { launch(store, 1, 100, data_); }, {1}}};
  gpu_->record(jobs)->launch();
  EXPECT_THAT(download(100), Each(0));
  jobs[1].after.clear();
  gpu_->record(jobs)->launch();
  expect_fault("Jobs 0 and 2 of a recording race");
}

TEST_F(Simulator, ProductsKeepToTheDriversRules) {
  EXPECT_THROW(gpu_->prepare(ir::Dot{1, 2, 0, 2}, {}), Error);
  ir::Convolution convolution{.batch = 1, .in_channels = 1, .out_channels = 2};
  convolution.windows[1] = {.input = 2, .output = 2, .taps = 2};
  EXPECT_THROW(gpu_->prepare(convolution, {}), Error);

  convolution.windows[1].output = 1;
  const auto product = gpu_->prepare(convolution, {});
  const std::array<float, 4> values{1, 2, 3, 4};
  gpu_->upload(data_ + 64, values.data(), sizeof(values));
  product->launch(data_ + 64, data_ + 64, nullptr, data_, data_ + 128);
  EXPECT_THAT(download<float>(2), ElementsAre(1 * 1 + 2 * 2, 1 * 3 + 2 * 4));
  product->launch(data_ + 65, data_ + 64, nullptr, data_, data_ + 128);
  expect_fault("not a multiple of 256");
}

}  // namespace
}  // namespace tensormill::simulator
