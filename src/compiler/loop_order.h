#pragma once

#include "compiler/schedule.h"

namespace tensormill::ir {

// A nest's loops start in the order of its result. This gives the innermost place, where the vectors are, to the loop
// that fills them most cheaply, and cuts that loop into tiles so that the data of the loops it passes stays in cache.
// A loop that walks along the rows of a transposed operand comes next to it.
Schedule order_loops(Schedule schedule);

}  // namespace tensormill::ir
