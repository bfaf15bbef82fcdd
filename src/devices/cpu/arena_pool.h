// Scratch memory for the runs of one device. Each run in progress has its own arena, and all programs share them, so
// memory grows with the largest step and not with the number of bindings. Any thread may call it.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace tensormill::cpu {

class ArenaPool {
  struct Arena {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

 public:
  // At least this much memory, until the lease ends.
  class Lease {
   public:
    Lease(ArenaPool& pool, size_t bytes);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    void* data() const { return arena_.memory.get(); }

   private:
    ArenaPool& pool_;
    Arena arena_;
  };

 private:
  std::mutex mutex_;
  std::vector<Arena> idle_;
};

}  // namespace tensormill::cpu
