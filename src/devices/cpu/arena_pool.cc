#include "devices/cpu/arena_pool.h"

#include "base/memory.h"

namespace tensormill::cpu {

ArenaPool::Lease::Lease(ArenaPool& pool, size_t bytes) : pool_(pool) {
  if (bytes == 0) return;
  if (const std::lock_guard lock(pool.mutex_); !pool.idle_.empty()) {
    arena_ = std::move(pool.idle_.back());
    pool.idle_.pop_back();
  }
  if (arena_.bytes < bytes) {
    arena_ = {};  // Freed first, so that the two need not fit together.
    arena_ = {allocate(bytes), bytes};
  }
}

ArenaPool::Lease::~Lease() {
  if (arena_.bytes == 0) return;
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(arena_));
}

}  // namespace tensormill::cpu
