#include "base/parallel_ranges.h"

#include <algorithm>
#include <exception>
#include <mutex>

#include "base/thread_pool.h"

namespace tensormill {

void parallel_ranges(int64_t count, int64_t least, absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
  const int64_t ranges = std::min<int64_t>(count / std::max<int64_t>(least, 1), thread_count());
  if (ranges <= 1) return body(0, count);
  std::mutex mutex;
  std::exception_ptr error;
  int64_t earliest = ranges;
  parallel_for(ranges, [&](int64_t range) {
    try {
      body(count * range / ranges, count * (range + 1) / ranges);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (range > earliest) return;
      earliest = range;
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace tensormill
