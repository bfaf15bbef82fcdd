// The CPU that code is generated for.
#pragma once

#include <string>

namespace tensormill::codegen {

struct CpuTarget {
  std::string name;        // LLVM's: "znver3".
  std::string features;    // LLVM's: "+avx2,-avx512f".
  int register_bytes = 0;  // Of a vector register.
  int lanes = 0;           // The elements that a kernel handles at once: a power of two.
  bool has_masks = false;  // Whether masked loads, stores, gathers and scatters are quick.

  bool operator==(const CpuTarget&) const = default;
};

// The CPU that this process runs on. Any thread may call it.
const CpuTarget& host_target();

}  // namespace tensormill::codegen
