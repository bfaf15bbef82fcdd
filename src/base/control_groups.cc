#include "base/control_groups.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <fstream>
#include <vector>

namespace tensormill {
namespace {

// The least that `limit_in` gives for the folder of the process's group, and for those above it.
int64_t least_limit(const std::string& root, const std::string& controller, int64_t (*limit_in)(const std::string&)) {
  int64_t least = INT64_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // Such as "4:cpu,cpuacct:/a/b", or in the second version "0::/a/b".
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',', absl::SkipEmpty());
    if (!controllers.empty() && std::ranges::count(controllers, controller) == 0) continue;
    std::string folder = root + "/sys/fs/cgroup/" + (controllers.empty() ? "" : controller + "/");
    least = std::min(least, limit_in(folder));
    for (const auto name : absl::StrSplit(fields[2], '/', absl::SkipEmpty())) {
      least = std::min(least, limit_in(folder.append(name.data(), name.size()).append("/")));
    }
  }
  return least;
}

int64_t cores_in(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group + "cpu.max") >> quota >> period)) {
    std::ifstream(group + "cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

int64_t bytes_in(const std::string& group) {
  int64_t bytes = 0;
  if (!(std::ifstream(group + "memory.max") >> bytes)) std::ifstream(group + "memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? bytes : INT64_MAX;
}

}  // namespace

int64_t core_quota(const std::string& root) { return least_limit(root, "cpu", cores_in); }
int64_t memory_quota(const std::string& root) { return least_limit(root, "memory", bytes_in); }

}  // namespace tensormill
