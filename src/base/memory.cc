#include "base/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "base/control_groups.h"
#include "base/counters.h"
#include "base/error.h"
#include "base/spare_memory.h"

#ifdef TENSORMILL_SANITIZE_ADDRESS
#include <sanitizer/asan_interface.h>
#endif

namespace tensormill {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// The last few large blocks that were freed. malloc would return their pages to the system, and the next step, which
// wants the same sizes, would wait for each page to be cleared. A spare block begins with its size. There is no lock
// for a fork to inherit.
class SpareBlocks {
 public:
  // If none has this size they are all freed, so that they never add to a peak of large blocks.
  void* take(size_t space) {
    for (std::atomic<void*>& slot : slots_) {
      void* const block = slot.exchange(nullptr);
      if (block == nullptr) continue;
      if (*static_cast<size_t*>(block) == space) return block;
      std::free(slot.exchange(block));
    }
    clear();
    return std::malloc(space);
  }

  void clear() {
    for (std::atomic<void*>& slot : slots_) std::free(slot.exchange(nullptr));
  }

  void give_back(void* block, size_t space) {
    *static_cast<size_t*>(block) = space;
    for (std::atomic<void*>& slot : slots_) {
      void* empty = nullptr;
      if (space <= kLargest && slot.compare_exchange_strong(empty, block)) return;
    }
    std::free(block);
  }

 private:
  static constexpr size_t kLargest = size_t{20} << 20;

  std::array<std::atomic<void*>, 8> slots_{};
};

constinit SpareBlocks spare_blocks;

// glibc keeps freed memory up to twice the largest block that it has unmapped. The spare blocks hide the large ones
// from it, and it would then return the pages of middling tensors after each step. So it is shown one, untouched.
[[gnu::constructor]] void let_malloc_keep_memory() {
  void* volatile const block = std::malloc(8 * kHugePage);
  std::free(block);
}

bool is_huge(size_t bytes) { return bytes >= kHugePage / 2; }

size_t space_for(size_t bytes) { return bytes + (is_huge(bytes) ? 2 * kHugePage : kAlignment); }

void count_allocation(int64_t bytes) {
  counters().allocations.fetch_add(1, std::memory_order_relaxed);
  const int64_t held = counters().bytes_in_use.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  int64_t peak = counters().peak_bytes.load(std::memory_order_relaxed);
  while (peak < held && !counters().peak_bytes.compare_exchange_weak(peak, held, std::memory_order_relaxed)) {
  }
}

}  // namespace

size_t memory_limit() {
  static const size_t limit = [] {
    struct sysinfo machine{};
    rlimit resident{};
    sysinfo(&machine);
    getrlimit(RLIMIT_RSS, &resident);
    return std::min<size_t>({(machine.totalram + machine.totalswap) * machine.mem_unit, resident.rlim_cur,
                             static_cast<size_t>(memory_quota())});
  }();
  return limit;
}

void release_spare_memory() {
  spare_blocks.clear();
  malloc_trim(0);
}

std::shared_ptr<void> allocate(size_t bytes) {
  const bool huge = is_huge(bytes);
  void* block = nullptr;
  size_t space = space_for(bytes);
  // Aligning by hand keeps small blocks on malloc's fast path. Linux may grant more than the limit, and then kill
  // the process when the pages are touched.
  if (bytes <= memory_limit()) block = huge ? spare_blocks.take(space) : std::malloc(space);
  if (block == nullptr) throw resource_exhausted("Out of memory when allocating {} bytes", bytes);
  void* data = block;
  std::align(huge ? kHugePage : kAlignment, bytes, data, space);
  if (huge) madvise(data, (bytes + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
#ifdef TENSORMILL_SANITIZE_ADDRESS
  __asan_poison_memory_region(static_cast<char*>(data) + bytes, space - bytes);  // Or the slack would hide an overrun.
  __asan_unpoison_memory_region(data, bytes);
#endif
  const auto size = static_cast<int64_t>(bytes);
  count_allocation(size);
  return {data, [block, size](void*) {
            is_huge(size) ? spare_blocks.give_back(block, space_for(size)) : std::free(block);
            counters().bytes_in_use.fetch_sub(size, std::memory_order_relaxed);
          }};
}

}  // namespace tensormill
