#include "base/control_groups.h"

#include "base/paths.h"
#include "temporary_directory.h"

namespace tensormill {
namespace {

class ControlGroups : public InTemporaryDirectory {
 protected:
  void write(const std::string& name, const std::string& text) const {
    make_directories(directory_of(path(name)));
    overwrite(name, text);
  }
};

TEST_F(ControlGroups, TheTightestAboveTheProcessCounts) {
  EXPECT_EQ(core_quota(directory), INT64_MAX);
  write("proc/self/cgroup", "0::/slice/service\n");
  write("sys/fs/cgroup/slice/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/slice/memory.max", "9000\n");
  write("sys/fs/cgroup/slice/service/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/slice/service/memory.max", "7000\n");
  write("sys/fs/cgroup/slice/other/memory.max", "10\n");
  EXPECT_EQ(core_quota(directory), 3);
  EXPECT_EQ(memory_quota(directory), 7000);
}

TEST_F(ControlGroups, AContainerOfTheFirstVersionSeesItsOwnAsTheRoot) {
  write("proc/self/cgroup", "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n0::/\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(core_quota(directory), 2);
  EXPECT_EQ(memory_quota(directory), 5000);
}

}  // namespace
}  // namespace tensormill
