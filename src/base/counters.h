// Process-wide counts of the costly events that a warm step avoids. Tests and benchmarks read them.
#pragma once

#include <atomic>
#include <cstdint>

namespace tensormill {

struct Counters {
  std::atomic<int64_t> allocations;       // Tensors and arenas.
  std::atomic<int64_t> plans;             // Misses of the plan cache.
  std::atomic<int64_t> bindings;          // Misses of the binding cache.
  std::atomic<int64_t> bound_calls;       // Kernels and library calls in those bindings.
  std::atomic<int64_t> kernels;           // Misses of the kernel cache in memory.
  std::atomic<int64_t> compiled_kernels;  // Those that missed on disk too.
  std::atomic<int64_t> bytes_in_use;      // Of the allocations that are alive.
  std::atomic<int64_t> peak_bytes;
  std::atomic<int64_t> sync_nanoseconds;  // Spent waiting for the disk.
};

Counters& counters();

}  // namespace tensormill
