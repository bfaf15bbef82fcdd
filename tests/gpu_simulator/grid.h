// Runs a kernel's blocks and threads one at a time, in an order that changes from launch to launch, so that a race
// gives a wrong answer. Any thread may launch; launches take turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu_simulator/memory.h"

namespace tensormill::simulator {

// A GPU kernel, compiled for the host.
struct HostKernel {
  void (*thread)(const std::byte* arguments) = nullptr;
  size_t argument_bytes = 0;
  bool has_barrier = false;
  bool flushes_denormals = false;
  std::vector<size_t> shared_array_bytes;  // Of each array in a block's shared memory.
};

// Throws at the first bad access, or if a block's threads do not all meet at a barrier.
void run_grid(const HostKernel& kernel, int64_t blocks, int threads, const std::byte* arguments, const Memory& memory);

// What a kernel's code calls in place of the hardware.
namespace hardware {

int32_t thread_index();
int32_t block_index();
void barrier();

// The real address for an access to global memory, or to a block's shared memory.
void* reach_global(const void* address, size_t bytes, size_t alignment, Use use);
void* reach_shared(uintptr_t address, size_t bytes, size_t alignment, Use use);

// The address that a kernel knows one of its shared arrays by.
constexpr uintptr_t shared_array_address(size_t index) { return (index + 1) << 32; }

}  // namespace hardware
}  // namespace tensormill::simulator
