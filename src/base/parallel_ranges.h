// A loop over independent elements, shared among the pool's threads. Any thread may call it.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

namespace tensormill {

// Light work on this many strings repays handing it to another thread. Loops that all divide a tensor by this leave
// each string in one core's cache.
inline constexpr int64_t kLeastStringsOfTask = 1024;

// Calls body(begin, end) for ranges that cover [0, count), each of at least `least` elements if there are that many.
// If several throw, the error is that of the earliest range, as in a plain loop. It throws nothing of its own.
void parallel_ranges(int64_t count, int64_t least, absl::FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace tensormill
