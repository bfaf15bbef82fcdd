#pragma once

#include <span>

#include "devices/gpu/gpu.h"

namespace tensormill::gpu {

// Queues one kernel that makes all the copies, each of `words` 32-bit words and aligned to them.
void queue_row_copies(Gpu& gpu, std::span<const DeviceMemory::Copy> copies, int64_t words);

}  // namespace tensormill::gpu
