#pragma once

#include <string>

namespace llvm {
class Target;
}

namespace tensormill::codegen {

// LLVM's back end for the host's triple, or for NVIDIA's. LLVM starts on the first call. Any thread may call it.
const llvm::Target& llvm_target(const std::string& triple);

}  // namespace tensormill::codegen
