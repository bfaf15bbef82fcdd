// Links the code generator's object files into this process.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/kernel.h"

namespace tensormill::cpu {

// The kernel in each object. The code stays for the life of the process, and is never writable and executable at once.
// Any thread may call it.
std::vector<ir::KernelFunction> load_objects(std::span<const std::string> objects);

}  // namespace tensormill::cpu
