#pragma once

#include "devices/device.h"

namespace tensormill {

// Runs a program of any dtypes through the scalar evaluator, in host memory.
std::unique_ptr<const Executable> interpret(ir::Program program);

// Whether Device::compile takes this dtype, or this program. An input of any dtype may be there unused.
inline bool is_compilable(DType dtype) { return dtype == DType::kBool || kRealTypes.contains(dtype); }
bool is_compilable(const ir::Program& program);

}  // namespace tensormill
