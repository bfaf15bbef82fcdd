// Which devices a session with given options has. Asking starts nothing on them, and any thread may ask.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graph/device_name.h"
#include "runtime/session.h"

namespace tensormill {

struct DeviceInfo {
  DeviceName name;
  size_t memory_bytes = 0;  // The most that the process may hold there.

  // For a GPU.
  int ordinal = -1;  // Its place in gpu::inventory().
  std::string model;
  int capability = 0;
};

// The CPUs, and then the GPUs. Throws kInvalidArgument for bad options.
std::vector<DeviceInfo> list_devices(const SessionOptions& options);

// The share of each GPU's memory that the options allow.
double memory_share(const GpuOptions& options);

// Tells the user, once in a process, that work which names a GPU runs on another device.
void report_missing_gpu(const GpuOptions& options, const DeviceName& replacement);

}  // namespace tensormill
