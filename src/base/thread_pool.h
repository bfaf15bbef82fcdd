// The process's one thread pool. Its threads start on first use, and again in a forked child.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

namespace tensormill {

// The threads that parallel_for may use, the caller included: the cores that affinity and the cgroup quota allow, or
// TENSORMILL_NUM_THREADS. It never changes within a process.
int thread_count();

// Runs task(0) ... task(count - 1), and rethrows the first exception. Any thread may call it.
//
// The caller takes part. Each thread starts on its own consecutive share of the tasks, so that loops of one count keep
// their data in one core's cache, and then helps the others. While the pool is busy, a further caller works alone.
void parallel_for(int64_t count, absl::FunctionRef<void(int64_t)> task);

}  // namespace tensormill
