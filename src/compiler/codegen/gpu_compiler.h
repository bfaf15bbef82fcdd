// Turns a grid kernel into PTX, the assembly language that NVIDIA's driver compiles. Any thread may call these.
#pragma once

#include <string>
#include <string_view>

namespace tensormill::ir {
struct GridKernel;
}

namespace tensormill::codegen {

// The one function that a module defines: `void kernel(ptr byval([N x i8]) align 8)`.
inline constexpr std::string_view kGridKernelSymbol = "kernel";

// The kernel as the text of an LLVM module, for NVPTX. It reads llvm.nvvm.read.ptx.sreg.{tid,ctaid}.x, meets at
// llvm.nvvm.barrier0, and calls libdevice's functions, such as __nv_sinf. Global memory is address space 1, and a
// block's shared memory is global variables in address space 3.
std::string grid_kernel_ir(const ir::GridKernel& kernel);

// That module for a compute capability, such as 90. `libdevice` holds the bytes of NVIDIA's libdevice.10.bc.
std::string compile_ptx(const ir::GridKernel& kernel, int capability, std::string_view libdevice);

}  // namespace tensormill::codegen
