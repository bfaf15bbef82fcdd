#pragma once

#include "compiler/schedule.h"
#include "devices/cpu/contractions/micro_kernels.h"

namespace tensormill::cpu {

// `from` has that many rows and columns. Kernels may use it for float and double.
template <typename T>
void transpose_matrix(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to);

// For a nest that only copies, and transposes in its two innermost loops: a function that stands in for its kernel, and
// turns whole squares in registers where that would gather. Null for any other nest.
ir::KernelFunction transposition_for(const ir::LoopNest& nest);

}  // namespace tensormill::cpu
