// Places a schedule's temporary buffers in one arena.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <span>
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

using BufferList = absl::InlinedVector<int, 8>;

// The same for any steps, given the buffers that each touches, and whether a step may put a buffer where one of the
// same size lies that it uses for the last time.
ArenaPlan plan_memory(std::span<const Buffer> buffers, std::span<const BufferList> touched, size_t alignment,
                      absl::FunctionRef<bool(size_t step, int old, int buffer)> may_replace);

}  // namespace tensormill::ir
