// Trades arithmetic for memory traffic.
#pragma once

#include "compiler/program.h"

namespace tensormill::ir {

// A value that is one cheap step from one array is computed again for the loops that come after a product, as a
// gradient's do. Then only that array is stored, where a formula such as GELU's would store several that follow from
// it.
Program recompute_cheap_values(const Program& program);

}  // namespace tensormill::ir
