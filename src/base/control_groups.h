// What the process's control groups allow it, in either version of them. A container's limits are on the group that it
// sees as the root, and those of systemd and Slurm on one further down. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>

namespace tensormill {

// Each is INT64_MAX if there is no limit. `root` is the folder that has proc and sys.
int64_t core_quota(const std::string& root = "");  // Rounded up.
int64_t memory_quota(const std::string& root = "");

}  // namespace tensormill
