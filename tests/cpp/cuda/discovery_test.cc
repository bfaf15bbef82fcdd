#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <vector>

#include "base/error.h"
#include "devices/gpu/driver.h"

namespace tensormill {
namespace {

TEST(CudaDiscovery, AMissingDriverGivesOneLine) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "NVIDIA's driver is installed";
  const std::filesystem::path path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libtensormill_cuda.so");
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto find_gpus = reinterpret_cast<decltype(&tensormill_find_gpus)>(dlsym(library, "tensormill_find_gpus"));
  ASSERT_NE(find_gpus, nullptr);

  std::vector<gpu::Driver*> drivers;
  try {
    find_gpus(drivers);
    ADD_FAILURE() << "Nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kUnavailable);
    EXPECT_THAT(error.what(), testing::StartsWith("NVIDIA's driver is not installed (libcuda.so.1"));
    EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("\n")));
  }
  EXPECT_TRUE(drivers.empty());
}

}  // namespace
}  // namespace tensormill
