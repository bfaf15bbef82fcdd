// A session's use of one GPU. The sessions of a process share each GPU's memory, stream and kernels.
#pragma once

#include <memory>
#include <string>

#include "devices/device.h"
#include "devices/gpu/driver.h"

namespace tensormill::gpu {

class Gpu;

struct Inventory {
  std::vector<Properties> gpus;
  std::string why_none;  // One line, if there are none.
};

// The first call loads the driver library: $TENSORMILL_GPU_LIBRARY, or else with TENSORMILL_GPU=1
// libtensormill_cuda.so beside this one. A process that was forked after that has no GPU.
const Inventory& inventory();

struct DeviceOptions {
  double memory_fraction = 1;  // The latest session's holds for the whole process.
  bool allows_tf32 = false;

  // Up to this many multiplications, generated loops finish sooner than a library's kernel with its few large tiles,
  // and they fuse with their neighbours.
  int64_t largest_looped_product = 1 << 27;
};

// Its executables take tensors in its own memory or in the host's. A run waits
// only for the program's checks and for the outputs that are on the host.
class GpuDevice final : public Device {
 public:
  // `ordinal` counts the inventory's GPUs.
  GpuDevice(DeviceName name, int ordinal, DeviceOptions options = {});
  ~GpuDevice() override;

  std::unique_ptr<const Executable> compile(const ir::Program& program) override;

 private:
  Gpu& gpu_;
  DeviceOptions options_;
};

}  // namespace tensormill::gpu
