#pragma once

#include "compiler/schedule.h"

namespace tensormill::ir {

// Gathers neighbouring steps that work row by row, such as a product, its activation and a softmax, into bands. Each
// thread takes its rows through a whole band a slice at a time. So a slice stays in that thread's cache, the threads
// meet once for the band and not once for each step, and what only the band reads takes the memory of a slice.
//
// Checks keep their order, and updates stay last.
Schedule form_bands(Schedule schedule, int threads);

}  // namespace tensormill::ir
