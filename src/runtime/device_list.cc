#include "runtime/device_list.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "base/memory.h"
#include "base/switches.h"
#include "devices/gpu/gpu_device.h"

namespace tensormill {
namespace {

constexpr int kMostCpus = 1024;

void notice_once(const std::string& line) {
  static std::atomic<bool> has_noticed;
  if (!has_noticed.exchange(true)) fmt::print(stderr, "Tensormill: {}\n", line);
}

// Whether the user has asked for GPUs, and has not hidden them.
bool expects_gpu() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  const char* const library = std::getenv("TENSORMILL_GPU_LIBRARY");
  return library != nullptr ? *library != '\0' : is_switched_on("TENSORMILL_GPU");
}

std::vector<int> visible_ordinals(const std::string& list, int count) {
  std::vector<int> ordinals(list.empty() ? count : 0);
  std::iota(ordinals.begin(), ordinals.end(), 0);
  if (list.empty()) return ordinals;
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    int ordinal = 0;
    if (!absl::SimpleAtoi(item, &ordinal)) {
      throw invalid_argument("visible_device_list must be numbers with commas between them, not '{}'", list);
    }
    if (ordinal < 0 || ordinal >= count) {
      throw invalid_argument("visible_device_list names GPU {}, but the GPUs are 0 to {}", ordinal, count - 1);
    }
    if (std::ranges::count(ordinals, ordinal) > 0) {
      throw invalid_argument("visible_device_list names GPU {} twice", ordinal);
    }
    ordinals.push_back(ordinal);
  }
  return ordinals;
}

void append_gpus(const GpuOptions& options, std::vector<DeviceInfo>& devices) {
  const auto& gpus = gpu::inventory().gpus;
  if (gpus.empty()) {
    if (expects_gpu()) notice_once(fmt::format("no GPU is usable, so the CPU is used. {}", gpu::inventory().why_none));
    return;
  }
  const std::vector<int> ordinals = visible_ordinals(options.visible_device_list, static_cast<int>(gpus.size()));
  for (int index = 0; index < std::min<int64_t>(std::ssize(ordinals), options.most_devices); ++index) {
    const gpu::Properties& gpu = gpus[ordinals[index]];
    const auto bytes = static_cast<size_t>(static_cast<double>(gpu.memory_bytes) * memory_share(options));
    devices.push_back({{"localhost", 0, 0, "GPU", index}, bytes, ordinals[index], gpu.name, gpu.capability});
  }
}

}  // namespace

std::vector<DeviceInfo> list_devices(const SessionOptions& options) {
  if (options.cpu_devices < 1 || options.cpu_devices > kMostCpus) {
    throw invalid_argument("A session needs from 1 to {} CPU devices, not {}", kMostCpus, options.cpu_devices);
  }
  std::vector<DeviceInfo> devices;
  devices.reserve(options.cpu_devices);
  for (int index = 0; index < options.cpu_devices; ++index) {
    devices.push_back({{"localhost", 0, 0, "CPU", index}, memory_limit()});
  }
  if (options.gpus.most_devices > 0) append_gpus(options.gpus, devices);
  return devices;
}

double memory_share(const GpuOptions& options) {
  if (options.memory_fraction > 0) return std::min(options.memory_fraction, 1.0);
  if (options.memory_fraction == 0) return 1;
  throw invalid_argument("per_process_gpu_memory_fraction must be from 0 to 1, not {}", options.memory_fraction);
}

void report_missing_gpu(const GpuOptions& options, const DeviceName& replacement) {
  if (replacement.type == "GPU") {
    return notice_once(fmt::format("this program asks for a GPU that the session lacks, and will use GPU:{} instead.",
                                   replacement.index.value_or(0)));
  }
  notice_once(fmt::format("this program asks for a GPU, and will use the CPU instead. {}",
                          options.most_devices > 0 ? gpu::inventory().why_none : "Its device_count allows none."));
}

}  // namespace tensormill
