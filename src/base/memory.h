// Host memory for tensors and arenas.
#pragma once

#include <cstddef>
#include <memory>

namespace tensormill {

inline constexpr size_t kAlignment = 64;

constexpr size_t align_up(size_t bytes, size_t alignment = kAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

// The bytes of memory and swap that the machine has, or fewer under a control group's limit or `ulimit -m`.
size_t memory_limit();

// Uninitialised memory at kAlignment. Throws kResourceExhausted for more than the machine can hold.
std::shared_ptr<void> allocate(size_t bytes);

}  // namespace tensormill
