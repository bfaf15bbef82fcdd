// Memory that the host cannot address: a GPU's. It lasts as long as the process, and any thread may call it.
//
// Copies and the device's own work take effect in the order in which they were asked for. So memory may be freed while
// work that uses it is still queued.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace tensormill {

class DeviceMemory {
 public:
  struct Copy {
    void* to;
    const void* from;
  };

  virtual ~DeviceMemory() = default;

  // Throws kResourceExhausted.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;

  // The host's bytes may change as soon as it returns.
  virtual void upload(void* to, const void* from_host, size_t bytes) = 0;

  // The only one that waits for the device.
  virtual void download(void* to_host, const void* from, size_t bytes) = 0;

  // Each is of the same size, and none overlaps another.
  virtual void copy(std::span<const Copy> copies, size_t bytes) = 0;

  // From another GPU's memory. It takes its place in the order of both.
  virtual void copy_from(DeviceMemory& source, Copy copy, size_t bytes) = 0;
};

}  // namespace tensormill
