// Kernels run on the host, and get their inputs there. A holding kernel never looks at the elements: it keeps them, as
// those of a list do, copies them, or hands them to runtime/device_formula.h. So it takes them in whichever memory they
// are, and may give tensors in any.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace tensormill {

// In place of a type of device.
inline constexpr const char* kHoldingKernel = "CPU, with elements in any memory";

// For each input of such a kernel, whether it has elements, which are those inputs whose dtype is the user's to choose.
// Indices, shapes and the like come to the host.
std::vector<bool> held_inputs(const Node& node);

}  // namespace tensormill
