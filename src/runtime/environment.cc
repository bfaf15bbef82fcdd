#include "runtime/environment.h"

#include <absl/strings/str_join.h>

namespace tensormill {

Device& Environment::place(const Node& node) const {
  if (node.device().empty()) return *devices.front();
  DeviceName wanted = DeviceName::parse(node.device());
  if (wanted.type == "GPU") {
    static std::once_flag noticed;
    std::call_once(noticed, [] {
      fmt::print(stderr, "Tensormill: this program asks for a GPU, and will use the CPU instead.\n");
    });
    wanted = wanted.overridden_by({.type = "CPU", .index = 0});
  }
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
