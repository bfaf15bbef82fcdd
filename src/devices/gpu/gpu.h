// One GPU, as all the sessions of a process share it. It is never destroyed, and any thread may call it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/device_memory.h"
#include "base/tensor.h"
#include "compiler/grid/kernel.h"
#include "devices/gpu/allocator.h"

namespace tensormill::gpu {

class Gpu final : public DeviceMemory {
 public:
  // Host memory that kernels write to, and the event that says when they have.
  struct Mailbox {
    std::byte* bytes;
    size_t size;
    std::unique_ptr<Event> delivered;
    std::atomic<bool> is_taken;
  };

  struct Return {
    void operator()(Mailbox* mailbox) const { mailbox->is_taken = false; }
  };
  using Lease = std::unique_ptr<Mailbox, Return>;

  explicit Gpu(Driver& driver) : driver_(driver), allocator_(driver) {}

  Driver& driver() const { return driver_; }
  Allocator& allocator() { return allocator_; }

  // Held while queueing work.
  std::unique_lock<std::mutex> lock_stream() { return std::unique_lock(stream_mutex_); }

  // Those of distinct GPUs. Every thread takes them in one order, so that none deadlocks.
  static std::vector<std::unique_lock<std::mutex>> lock_streams(std::vector<Gpu*> gpus);

  // With that lock held, after queueing this much work. It waits if the host has got more than a few milliseconds and
  // one run ahead, so that a step which is cancelled leaves little behind.
  void keep_pace(double work);

  std::shared_ptr<void> allocate(size_t bytes) override { return allocator_.allocate(bytes, Allocator::Fit::kClose); }
  void upload(void* to, const void* from_host, size_t bytes) override;
  void download(void* to_host, const void* from, size_t bytes) override;
  void copy(std::span<const Copy> copies, size_t bytes) override;
  void copy_from(DeviceMemory& source, Copy copy, size_t bytes) override;

  // The code of each kernel. Those that are new are compiled in parallel.
  std::vector<Driver::Function> compile(std::span<const ir::GridKernel> kernels);

  // A constant's elements on the GPU. Bindings for different shapes share one copy, for as long as any keeps it.
  std::shared_ptr<const Tensor> resident(const Tensor& constant);

  // The first that is free, so that one thread always gets the same.
  Lease take_mailbox(size_t bytes);

 private:
  // With both locks held: later work waits for all that the other GPU has queued.
  void follow(Gpu& other);

  Driver& driver_;
  Allocator allocator_;
  std::mutex stream_mutex_;
  std::array<std::unique_ptr<Event>, 2> milestones_;  // The later is first.
  std::unique_ptr<Event> handover_;                   // For another GPU to follow.
  double work_since_milestone_ = 0;
  std::mutex mutex_;  // For the rest.
  absl::flat_hash_map<ir::GridKernel, Driver::Function> functions_;
  absl::flat_hash_map<std::pair<const void*, size_t>, std::weak_ptr<const Tensor>> constants_;
  size_t constants_kept_ = 0;  // When the expired ones were last dropped.
  std::list<Mailbox> mailboxes_;
};

}  // namespace tensormill::gpu
