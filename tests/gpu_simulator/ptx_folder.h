// Saves kernels as the PTX that a real GPU would get, for ptxas to assemble. These variables control it:
//   TENSORMILL_SIMULATOR_PTX         The folder. Each kernel becomes HASH.sm_80.ptx and HASH.sm_90.ptx.
//   TENSORMILL_SIMULATOR_LIBDEVICE   The path of NVIDIA's libdevice.10.bc.
//   TENSORMILL_SIMULATOR_PTX_ONE_IN  If set, only about one in this many kernels is saved, always the same ones.
#pragma once

#include <string_view>

#include "compiler/codegen/gpu_compiler.h"

namespace tensormill::simulator {

// `text` is the kernel's module. Any thread may call it.
void write_ptx_if_asked(const ir::GridKernel& kernel, std::string_view text);

}  // namespace tensormill::simulator
