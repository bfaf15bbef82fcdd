// What planning and running need of their session, which owns it. Any thread may use it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/lru_cache.h"
#include "devices/device.h"
#include "runtime/resources.h"
#include "runtime/session.h"

namespace tensormill {

struct Environment {
  static constexpr size_t kMostFormulas = 1024;

  explicit Environment(SessionOptions options);

  SessionOptions options;
  std::vector<std::unique_ptr<Device>> devices;  // The CPUs, and then the GPUs.
  size_t largest_memory = 0;                     // In bytes, of any of them.
  LruCache<std::string, Executable> formulas{kMostFormulas};
  Resources resources;

  bool has_gpus() const { return std::ssize(devices) > options.cpu_devices; }
  Device& host() const { return *devices.front(); }
  Device& default_device() const { return *devices[has_gpus() ? options.cpu_devices : 0]; }

  // `preferred`, if it matches what a node asks for, or else the first device that does.
  Device& place(const Node& node, Device& preferred) const;

  // For a program of any dtypes. The executable takes tensors in any memory.
  std::unique_ptr<const Executable> compile(ir::Program program, Device& device) const;
};

}  // namespace tensormill
