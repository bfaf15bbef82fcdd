#include "devices/gpu/gpu.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <bit>

#include "base/counters.h"
#include "base/thread_pool.h"
#include "devices/gpu/row_copies.h"

namespace tensormill::gpu {
namespace {

constexpr size_t kSmallestMailbox = 4096;
constexpr size_t kLeastCopiesInKernel = 6;

// For each multiprocessor: about a millisecond.
constexpr double kWorkBetweenMilestones = 1e8;

}  // namespace

std::vector<std::unique_lock<std::mutex>> Gpu::lock_streams(std::vector<Gpu*> gpus) {
  std::ranges::sort(gpus);
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(gpus.size());
  for (Gpu* gpu : gpus) locks.push_back(gpu->lock_stream());
  return locks;
}

void Gpu::keep_pace(double work) {
  if ((work_since_milestone_ += work) < kWorkBetweenMilestones * driver_.properties().multiprocessors) return;
  work_since_milestone_ = 0;
  std::swap(milestones_[0], milestones_[1]);
  if (!milestones_[0]) milestones_[0] = driver_.make_event();
  driver_.record(*milestones_[0]);
  if (milestones_[1]) milestones_[1]->wait();
}

void Gpu::upload(void* to, const void* from_host, size_t bytes) {
  const auto lock = lock_stream();
  driver_.upload(to, from_host, bytes);
}

void Gpu::download(void* to_host, const void* from, size_t bytes) {
  const auto lock = lock_stream();
  driver_.download(to_host, from, bytes);
}

void Gpu::copy(std::span<const Copy> copies, size_t bytes) {
  const auto is_aligned = [&](const Copy& copy) {
    return (std::bit_cast<uintptr_t>(copy.to) | std::bit_cast<uintptr_t>(copy.from) | bytes) % 4 == 0;
  };
  if (copies.size() >= kLeastCopiesInKernel && std::ranges::all_of(copies, is_aligned)) {
    return queue_row_copies(*this, copies, static_cast<int64_t>(bytes / 4));
  }
  const auto lock = lock_stream();
  for (const auto& [to, from] : copies) driver_.copy(to, from, bytes);
}

void Gpu::copy_from(DeviceMemory& source, Copy copy, size_t bytes) {
  Gpu& peer = dynamic_cast<Gpu&>(source);
  const auto locks = lock_streams({this, &peer});
  follow(peer);
  driver_.copy_from(peer.driver_, copy.to, copy.from, bytes);
  peer.follow(*this);  // Its block may have a new owner at once.
}

void Gpu::follow(Gpu& other) {
  if (!other.handover_) other.handover_ = other.driver_.make_event();
  other.driver_.record(*other.handover_);
  driver_.follow(*other.handover_);
}

std::vector<Driver::Function> Gpu::compile(std::span<const ir::GridKernel> kernels) {
  const auto known = [&] {
    std::vector<Driver::Function> functions;
    for (const ir::GridKernel& kernel : kernels) functions.push_back(functions_.at(kernel));
    return functions;
  };
  std::unique_lock lock(mutex_);
  absl::flat_hash_set<ir::GridKernel> distinct;
  for (const ir::GridKernel& kernel : kernels) {
    if (!functions_.contains(kernel)) distinct.insert(kernel);
  }
  if (distinct.empty()) return known();
  lock.unlock();
  std::vector<ir::GridKernel> missing(distinct.begin(), distinct.end());
  std::vector<Driver::Function> functions(missing.size());
  parallel_for(std::ssize(missing), [&](int64_t i) { functions[i] = driver_.load(missing[i]); });
  counters().kernels += std::ssize(missing);

  lock.lock();
  for (size_t i = 0; i < missing.size(); ++i) functions_.try_emplace(std::move(missing[i]), functions[i]);
  return known();
}

std::shared_ptr<const Tensor> Gpu::resident(const Tensor& constant) {
  const std::lock_guard lock(mutex_);
  if (constants_.size() > 2 * constants_kept_) {
    absl::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
    constants_kept_ = constants_.size();
  }
  std::weak_ptr<const Tensor>& known = constants_[{constant.data(), constant.bytes()}];
  if (std::shared_ptr<const Tensor> copy = known.lock()) return copy;
  // The original stays, so that no other constant takes its address.
  const auto both = std::make_shared<std::pair<Tensor, Tensor>>(constant.in(this), constant);
  std::shared_ptr<const Tensor> copy(both, &both->first);
  known = copy;
  return copy;
}

Gpu::Lease Gpu::take_mailbox(size_t bytes) {
  const std::lock_guard lock(mutex_);
  for (Mailbox& mailbox : mailboxes_) {
    if (mailbox.size >= bytes && !mailbox.is_taken.exchange(true)) return Lease(&mailbox);
  }
  const size_t size = std::max(std::bit_ceil(bytes), kSmallestMailbox);
  return Lease(&mailboxes_.emplace_back(static_cast<std::byte*>(driver_.allocate_shared(size)), size,
                                        driver_.make_event(), true));
}

}  // namespace tensormill::gpu
