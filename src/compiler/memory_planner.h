// Places a schedule's temporary buffers in one arena.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/schedule.h"

namespace tensormill::ir {

struct ArenaPlan {
  std::vector<size_t> offsets;  // For each buffer; only those of temporaries mean anything.
  size_t bytes = 0;
};

// Buffers that are never live together share memory. So do a loop's result and an operand that it reads in step and for
// the last time. Where threads share the steps, only buffers of one size do so, if that takes little more memory.
ArenaPlan plan_memory(const Schedule& schedule);

// Which buffers may follow each other in one place.
enum class Reuse : uint8_t { kAny, kEqualSizes };

using BufferList = absl::InlinedVector<int, 8>;

// The same for any steps, given the buffers that each touches, and whether a step may put a buffer where one of the
// same size lies that it uses for the last time.
ArenaPlan plan_memory(std::span<const Buffer> buffers, std::span<const BufferList> touched, size_t alignment,
                      absl::FunctionRef<bool(size_t step, int old, int buffer)> may_replace, Reuse reuse = Reuse::kAny);

}  // namespace tensormill::ir
