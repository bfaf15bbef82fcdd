// Machine code for fused kernels, cached in memory for the life of the process, and on disk.
#pragma once

#include <span>
#include <vector>

#include "compiler/kernel.h"

namespace tensormill::cpu {

// The code of each kernel. Those in neither cache are compiled in parallel. Any thread may call it.
std::vector<ir::KernelFunction> compile_kernels(std::span<const ir::Kernel* const> kernels);

}  // namespace tensormill::cpu
