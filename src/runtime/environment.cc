#include "runtime/environment.h"

#include <absl/strings/str_join.h>

namespace tensormill {

Device& Environment::place(const Node& node) const {
  if (node.device().empty()) return *devices.front();
  const DeviceName wanted = DeviceName::parse(node.device());
  std::vector<std::string> names;
  for (const std::unique_ptr<Device>& device : devices) {
    if (wanted.matches(device->name())) return *device;
    names.push_back(to_string(device->name()));
  }
  if (options.allow_soft_placement) return *devices.front();
  throw invalid_argument("Cannot assign a device for operation {}: it was assigned to {}, but the devices are [{}]",
                         node.name(), node.device(), absl::StrJoin(names, ", "));
}

}  // namespace tensormill
