#pragma once

namespace tensormill {

// Those that the calling thread's affinity and the cgroup's quota allow.
int available_cores();

}  // namespace tensormill
