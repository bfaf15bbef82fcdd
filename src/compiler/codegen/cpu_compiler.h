// Turns a kernel into an object file for a CPU of the host's architecture. LLVM starts on the first call.
#pragma once

#include <string>
#include <string_view>

#include "compiler/codegen/cpu_target.h"
#include "compiler/kernel.h"

namespace tensormill::codegen {

// The one symbol that an object defines: an ir::KernelFunction. It may need others from SLEEF and the C library.
inline constexpr std::string_view kKernelSymbol = "kernel";

// Throws for a malformed kernel. Any thread may call it.
std::string compile_object(const ir::Kernel& kernel, const CpuTarget& target);

// Everything but the kernel that decides what compile_object returns: the target, LLVM and this generator's sources.
std::string compiler_identity(const CpuTarget& target);

}  // namespace tensormill::codegen
