// Weights that a device's products have put in their own form, kept for as long as some program needs them. Programs
// for different batch sizes share them. Any thread may call it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "base/tensor.h"
#include "compiler/program.h"
#include "devices/cpu/contractions.h"

namespace tensormill::cpu {

// A constant, or an input that tells when it has changed.
struct SteadyWeights {
  Tensor constant;
  const ir::Revision* revision = nullptr;

  explicit operator bool() const { return constant || revision != nullptr; }
};

class ArrangedWeights {
 public:
  ArrangedWeights(SteadyWeights source, size_t bytes);

  const Tensor& memory() const { return memory_; }

  // Arranges the weights, which now lie at `weights`, unless they are unchanged since the last time.
  void refresh(const Contraction& contraction, const void* weights);

 private:
  SteadyWeights source_;
  Tensor memory_;
  std::mutex mutex_;
  const void* arranged_from_ = nullptr;
  uint64_t arranged_revision_ = 0;
};

class WeightCache {
 public:
  // Null if the weights would take more than their share of the machine's memory.
  std::shared_ptr<ArrangedWeights> find(const SteadyWeights& source, DType dtype, const Arrangement& arrangement);

 private:
  std::mutex mutex_;
  absl::flat_hash_map<std::tuple<const void*, DType, Dims>, std::weak_ptr<ArrangedWeights>> entries_;
  size_t sweep_at_ = 0;  // The number of entries at which the unused ones are next dropped.
  std::shared_ptr<std::atomic<size_t>> bytes_ = std::make_shared<std::atomic<size_t>>();
};

}  // namespace tensormill::cpu
