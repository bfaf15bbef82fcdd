#include "base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <cstdlib>

#include "base/counters.h"
#include "base/error.h"

namespace tensormill {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

void count_allocation(int64_t bytes) {
  counters().allocations.fetch_add(1, std::memory_order_relaxed);
  const int64_t held = counters().bytes_in_use.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  int64_t peak = counters().peak_bytes.load(std::memory_order_relaxed);
  while (peak < held && !counters().peak_bytes.compare_exchange_weak(peak, held, std::memory_order_relaxed)) {
  }
}

}  // namespace

size_t memory_limit() {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return size_t{64} << 20;  // A valid file may ask for gigabytes, which would only slow a fuzzer down.
#endif
  static const size_t limit = [] {
    struct sysinfo info{};
    return sysinfo(&info) == 0 ? (info.totalram + info.totalswap) * info.mem_unit : SIZE_MAX / 2;
  }();
  return limit;
}

std::shared_ptr<void> allocate(size_t bytes) {
  const bool huge = bytes >= kHugePage / 2;
  void* block = nullptr;
  size_t space = bytes + (huge ? 2 * kHugePage : kAlignment);
  // Aligning by hand keeps small blocks on malloc's fast path. Linux may grant more than the limit, and then kill
  // the process when the pages are touched.
  if (bytes <= memory_limit()) block = std::malloc(space);
  if (block == nullptr) throw resource_exhausted("Out of memory when allocating {} bytes", bytes);
  void* data = block;
  std::align(huge ? kHugePage : kAlignment, bytes, data, space);
  if (huge) madvise(data, (bytes + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
  const auto size = static_cast<int64_t>(bytes);
  count_allocation(size);
  return {data, [block, size](void*) {
            std::free(block);
            counters().bytes_in_use.fetch_sub(size, std::memory_order_relaxed);
          }};
}

}  // namespace tensormill
