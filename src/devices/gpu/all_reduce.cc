#include "devices/gpu/all_reduce.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "devices/gpu/gpu.h"

namespace tensormill::gpu {
namespace {

// Null if they cannot be one. The caller holds their streams' locks.
const Team* team_of(const std::vector<Gpu*>& gpus) {
  static std::mutex mutex;
  static auto* const teams = new std::map<std::vector<Gpu*>, std::unique_ptr<const Team>>;
  const std::lock_guard lock(mutex);
  if (const auto known = teams->find(gpus); known != teams->end()) return known->second.get();
  std::vector<Driver*> drivers(gpus.size());
  std::ranges::transform(gpus, drivers.begin(), [](const Gpu* gpu) { return &gpu->driver(); });
  std::unique_ptr<const Team>& team = (*teams)[gpus];
  try {
    team = drivers.front()->team_up(drivers);
  } catch (const Error& error) {
    if (error.code() != Code::kUnavailable) throw;
    fmt::print(stderr, "Tensormill: all-reduce will copy between the GPUs, without NCCL. {}\n", error.what());
  }
  return team.get();
}

}  // namespace

std::optional<std::vector<Tensor>> all_reduce(ir::Fn fn, std::span<const Tensor> tensors) {
  if (tensors.size() < 2 || tensors.front().size() == 0 || !kTeamTypes.contains(tensors.front().dtype())) return {};
  std::vector<Gpu*> gpus;
  for (const Tensor& tensor : tensors) {
    auto* const gpu = dynamic_cast<Gpu*>(tensor.memory());
    if (gpu == nullptr || std::ranges::count(gpus, gpu) > 0) return {};
    gpus.push_back(gpu);
  }

  const auto locks = Gpu::lock_streams(gpus);
  const Team* const team = team_of(gpus);
  if (team == nullptr) return {};
  std::vector<Tensor> results;
  std::vector<Team::Part> parts;
  for (const Tensor& tensor : tensors) {
    parts.push_back({tensor.data(), results.emplace_back(tensor.dtype(), tensor.dims(), tensor.memory()).data()});
  }
  team->all_reduce(fn, tensors.front().dtype(), tensors.front().size(), parts);
  return results;
}

}  // namespace tensormill::gpu
