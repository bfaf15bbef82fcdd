#pragma once

#include <memory>

#include "devices/gpu/gpu.h"
#include "devices/gpu/gpu_device.h"

namespace tensormill::gpu {

// A program for a GPU, which runs as GpuDevice describes.
std::unique_ptr<const Executable> compile_for(Gpu& gpu, const ir::Program& program, const DeviceOptions& options);

}  // namespace tensormill::gpu
