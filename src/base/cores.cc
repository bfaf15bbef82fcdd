#include "base/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>

#include "base/control_groups.h"

namespace tensormill {

int available_cores() {
  cpu_set_t affinity;
  const int64_t cores = sched_getaffinity(0, sizeof affinity, &affinity) == 0 ? CPU_COUNT(&affinity) : 1;
  return static_cast<int>(std::min(cores, core_quota()));
}

}  // namespace tensormill
