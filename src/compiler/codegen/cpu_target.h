// The CPU that code is generated for.
#pragma once

#include <string>

namespace tensormill::codegen {

// Which accesses can skip lanes quickly.
enum class Masks {
  kNone,       // NEON and SSE.
  kWordLoads,  // AVX: loads of 4- and 8-byte elements. Its masked stores are microcoded on AMD.
  kAll,        // AVX-512, which also has quick gathers and scatters of such elements.
};

struct CpuTarget {
  std::string name;        // LLVM's: "znver3".
  std::string features;    // LLVM's: "+avx2,-avx512f".
  int register_bytes = 0;  // Of a vector register.
  int lanes = 0;           // The elements that a kernel handles at once: a power of two.
  Masks masks = Masks::kNone;
};

// The CPU that this process runs on. Any thread may call it.
const CpuTarget& host_target();

}  // namespace tensormill::codegen
