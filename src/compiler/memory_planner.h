// Places a schedule's temporary buffers in one arena.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/schedule.h"

namespace tensormill::ir {

struct ArenaPlan {
  std::vector<size_t> offsets;  // For each buffer; only those of temporaries mean anything.
  size_t bytes = 0;
};

// Buffers that are never live together share memory. So do a loop's result and an operand that it reads in step and for
// the last time.
ArenaPlan plan_memory(const Schedule& schedule);

}  // namespace tensormill::ir
