// Compiles a GPU kernel's own LLVM module for the host, with calls to grid.h in place of the hardware.
#pragma once

#include <string>

#include "gpu_simulator/grid.h"

namespace tensormill::simulator {

// `text` is as codegen::grid_kernel_ir writes it. The code stays for the life of the process. Any thread may call it.
HostKernel retarget(const std::string& text);

}  // namespace tensormill::simulator
