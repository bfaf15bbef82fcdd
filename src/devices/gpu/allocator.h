// A GPU's memory. It grows on demand, and keeps freed blocks for later steps: all work is in one stream, so a block may
// have a new owner while its last is still queued. Any thread may call it.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "devices/gpu/driver.h"

namespace tensormill::gpu {

class Allocator {
 public:
  // A step that is repeated gets the same addresses again, and so can replay its recording.
  enum class Fit : uint8_t {
    kClose,  // Within a quarter of the size.
    kAny,    // For what is freed at once.
  };

  explicit Allocator(Driver& driver) : driver_(driver), limit_(driver.properties().memory_bytes) {}

  // Throws kResourceExhausted, and then says what fills the memory.
  std::shared_ptr<void> allocate(size_t bytes, Fit fit);

  void limit_to(size_t bytes);

  // Gives the spare blocks back to the driver.
  void trim();

 private:
  using Block = std::pair<size_t, void*>;

  Block take(size_t size, Fit fit);
  void give_back(Block block);
  void free_spare_blocks();

  Driver& driver_;
  std::mutex mutex_;
  size_t limit_;
  std::set<Block> spare_;
  size_t spare_bytes_ = 0;
  std::map<size_t, int> used_;  // How many blocks of each size.
  size_t used_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace tensormill::gpu
