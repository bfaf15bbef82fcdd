#include "devices/gpu/allocator.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/error.h"
#include "base/memory.h"

namespace tensormill::gpu {
namespace {

constexpr size_t kSmallest = 256;
constexpr size_t kCoarsestStep = size_t{64} << 20;
constexpr int kLargestListed = 5;

size_t block_size(size_t bytes) {
  return align_up(std::max(bytes, kSmallest), std::clamp(std::bit_floor(bytes) / 4, kSmallest, kCoarsestStep));
}

std::string in_megabytes(size_t bytes) { return fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6); }

}  // namespace

std::shared_ptr<void> Allocator::allocate(size_t bytes, Fit fit) {
  std::unique_lock lock(mutex_);
  const Block block = bytes <= limit_ ? take(block_size(bytes), fit) : Block();
  if (block.second == nullptr) {
    std::vector<std::string> largest;
    for (auto size = used_.rbegin(); size != used_.rend() && std::ssize(largest) < kLargestListed; ++size) {
      if (size->second > 0) largest.push_back(fmt::format("{} of {}", size->second, in_megabytes(size->first)));
    }
    throw resource_exhausted("The GPU has no room for {} more. Of its {}, tensors hold {}{}{}", in_megabytes(bytes),
                             in_megabytes(limit_), in_megabytes(used_bytes_), largest.empty() ? "" : ": ",
                             fmt::join(largest, ", "));
  }
  ++used_[block.first];
  peak_bytes_ = std::max(peak_bytes_, used_bytes_ += block.first);
  lock.unlock();
  return {block.second, [this, block](void*) { give_back(block); }};
}

Allocator::Block Allocator::take(size_t size, Fit fit) {
  if (const auto spare = spare_.lower_bound({size, nullptr});
      spare != spare_.end() && (spare->first == size || fit == Fit::kAny)) {
    spare_bytes_ -= spare->first;
    return spare_.extract(spare).value();
  }
  // Sizes that keep changing would otherwise leave ever more blocks that nothing fits.
  if (spare_bytes_ > 2 * peak_bytes_ || used_bytes_ + spare_bytes_ + size > limit_) free_spare_blocks();
  if (used_bytes_ + size > limit_) return {};
  if (void* memory = driver_.allocate(size)) return {size, memory};
  free_spare_blocks();
  return {size, driver_.allocate(size)};
}

void Allocator::give_back(Block block) {
  const std::lock_guard lock(mutex_);
  --used_[block.first];
  used_bytes_ -= block.first;
  spare_.insert(block);
  spare_bytes_ += block.first;
}

void Allocator::limit_to(size_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
}

void Allocator::trim() {
  const std::lock_guard lock(mutex_);
  free_spare_blocks();
  peak_bytes_ = used_bytes_;
}

void Allocator::free_spare_blocks() {
  spare_bytes_ = 0;
  for (const auto& [size, memory] : std::exchange(spare_, {})) driver_.free(memory);
}

}  // namespace tensormill::gpu
