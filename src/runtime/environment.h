// What planning and running need of their session, which owns it. Any thread may use it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/lru_cache.h"
#include "devices/device.h"
#include "runtime/device_list.h"
#include "runtime/measured_shapes.h"
#include "runtime/resources.h"
#include "runtime/session.h"

namespace tensormill {

class Cluster;

// Those of one process: the CPUs, and then the GPUs.
struct Devices : std::vector<std::unique_ptr<Device>> {
  int cpu_count = 0;

  int gpu_count() const { return static_cast<int>(size()) - cpu_count; }
  Device& host() const { return *front(); }
  Device& default_device() const { return *(*this)[gpu_count() > 0 ? cpu_count : 0]; }
};

// The process that a device is in.
inline DeviceName task_of(const DeviceName& device) { return {device.job, device.replica, device.task}; }
inline DeviceName task_of(const Device& device) { return task_of(device.name()); }

// The devices of this process, under the name of a task. A server's sessions share one, and what it keeps.
struct Site {
  Site(const DeviceName& task, const SessionOptions& options);

  std::vector<DeviceInfo> descriptions;
  Devices devices;
  Resources resources;
};

struct Environment {
  static constexpr size_t kMostFormulas = 1024;

  // Without a server's site, it has one of its own. Without a cluster, it can place nothing elsewhere.
  explicit Environment(SessionOptions options, const std::shared_ptr<Site>& server = {},
                       std::shared_ptr<Cluster> cluster = {});

  SessionOptions options;
  std::shared_ptr<Site> site;
  const Devices& devices;
  size_t largest_memory = 0;  // In bytes, of any of them.
  std::shared_ptr<Cluster> cluster;
  LruCache<std::string, Executable> formulas{kMostFormulas};
  Resources resources;
  MeasuredShapes measured_shapes;
  std::map<const Node*, const Device*> logged_nodes;  // The graph's lock guards it.

  bool has_gpus() const { return devices.gpu_count() > 0; }
  Device& host() const { return devices.host(); }
  Device& default_device() const { return devices.default_device(); }

  // Those of its process, which may be another.
  const Devices& devices_beside(const Device& device) const;

  // One in another process is a stand-in, which never has a value.
  Variable& variable(const Node& node, Device& device);

  // For a program of any dtypes. The executable takes tensors in any memory.
  std::unique_ptr<const Executable> compile(ir::Program program, Device& device) const;
};

}  // namespace tensormill
