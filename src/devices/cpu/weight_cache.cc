#include "devices/cpu/weight_cache.h"

#include "base/memory.h"

namespace tensormill::cpu {
namespace {

// The cache is a second copy of a model, so it keeps to this part of memory.
constexpr size_t kShareOfMemory = 8;

}  // namespace

ArrangedWeights::ArrangedWeights(SteadyWeights source, size_t bytes)
    : source_(std::move(source)), memory_(DType::kUInt8, {static_cast<int64_t>(bytes)}) {}

// A step that is still reading the memory can only be one that overlaps a write, and so races on the variable anyway.
void ArrangedWeights::refresh(const Contraction& contraction, const void* weights) {
  const uint64_t revision = source_.revision != nullptr ? source_.revision->load() : 0;
  const std::lock_guard lock(mutex_);
  if (weights == arranged_from_ && revision == arranged_revision_) return;
  contraction.arrange(weights, memory_.data());
  arranged_from_ = weights;
  arranged_revision_ = revision;
}

std::shared_ptr<ArrangedWeights> WeightCache::find(const SteadyWeights& source, DType dtype,
                                                   const Arrangement& arrangement) {
  const void* const identity = source.constant ? source.constant.data() : static_cast<const void*>(source.revision);
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    absl::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<ArrangedWeights>& entry = entries_[{identity, dtype, arrangement.form}];
  if (std::shared_ptr<ArrangedWeights> known = entry.lock()) return known;
  if (*bytes_ + arrangement.bytes > memory_limit() / kShareOfMemory) return nullptr;

  auto made = std::make_unique<ArrangedWeights>(source, arrangement.bytes);
  *bytes_ += arrangement.bytes;
  std::shared_ptr<ArrangedWeights> shared(made.release(), [bytes = bytes_](const ArrangedWeights* weights) {
    *bytes -= weights->memory().bytes();
    delete weights;
  });
  entry = shared;
  return shared;
}

}  // namespace tensormill::cpu
