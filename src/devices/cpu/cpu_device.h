// The host's cores and memory. Several CPU devices in one process share them, and the one thread pool.
#pragma once

#include "devices/cpu/arena_pool.h"
#include "devices/cpu/weight_cache.h"
#include "devices/device.h"

namespace tensormill::cpu {

class CpuDevice final : public Device {
 public:
  using Device::Device;

  std::unique_ptr<const Executable> compile(const ir::Program& program) override;

 private:
  ArenaPool arenas_;
  WeightCache weights_;
};

}  // namespace tensormill::cpu
