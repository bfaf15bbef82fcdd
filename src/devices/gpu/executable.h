#pragma once

#include <memory>

#include "devices/device.h"
#include "devices/gpu/gpu.h"

namespace tensormill::gpu {

// A program for a GPU, which runs as GpuDevice describes.
std::unique_ptr<const Executable> compile_for(Gpu& gpu, const ir::Program& program, bool allows_tf32);

}  // namespace tensormill::gpu
