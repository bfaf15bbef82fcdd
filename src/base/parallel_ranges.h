// A loop over independent elements, shared among the pool's threads. Any thread may call it.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

namespace tensormill {

// Calls body(begin, end) for ranges that cover [0, count), each of at least `least` elements if there are that many.
// If several throw, the error is that of the earliest range, as in a plain loop.
void parallel_ranges(int64_t count, int64_t least, absl::FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace tensormill
