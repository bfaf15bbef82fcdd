#include "runtime/environment.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "compiler/complex_numbers.h"
#include "devices/cpu/cpu_device.h"
#include "devices/gpu/gpu_device.h"
#include "devices/interpreter.h"
#include "devices/staging.h"
#include "runtime/device_list.h"

namespace tensormill {
namespace {

bool is_switched_on(const char* variable) {
  const char* const setting = std::getenv(variable);
  return setting != nullptr && std::string_view(setting) == "1";
}

std::unique_ptr<Device> open_device(const DeviceInfo& info, const GpuOptions& options) {
  if (info.name.type == "CPU") return std::make_unique<cpu::CpuDevice>(info.name);
  const bool allows_tf32 = options.allows_tf32 || is_switched_on("TENSORMILL_TF32");
  return std::make_unique<gpu::GpuDevice>(info.name, info.ordinal,
                                          gpu::DeviceOptions{memory_share(options), allows_tf32});
}

}  // namespace

Environment::Environment(SessionOptions session_options) : options(std::move(session_options)) {
  options.mixes_precision |= is_switched_on("TENSORMILL_BFLOAT16");
  for (const DeviceInfo& info : list_devices(options)) {
    devices.push_back(open_device(info, options.gpus));
    largest_memory = std::max(largest_memory, info.memory_bytes);
  }
}

Device& Environment::place(const Node& node, Device& preferred) const {
  if (node.device().empty()) return preferred;
  DeviceName wanted = DeviceName::parse(node.device());
  // Towers that were written for more GPUs are dealt out among those that there are.
  const int gpus = static_cast<int>(devices.size()) - options.cpu_devices;
  if (const int index = wanted.index.value_or(0); wanted.type == "GPU" && index >= gpus) {
    wanted = wanted.overridden_by({.type = gpus > 0 ? "GPU" : "CPU", .index = gpus > 0 ? index % gpus : 0});
    report_missing_gpu(options.gpus, wanted);
  }
  const auto find = [&](const DeviceName& name) -> Device* {
    if (name.matches(preferred.name())) return &preferred;
    const auto found = std::ranges::find_if(devices, [&](const auto& device) { return name.matches(device->name()); });
    return found != devices.end() ? found->get() : nullptr;
  };
  if (Device* const device = find(wanted)) return *device;
  if (options.allow_soft_placement) {
    Device* const alike = find({.type = wanted.type, .index = wanted.type == "GPU" ? wanted.index : std::nullopt});
    return alike != nullptr ? *alike : preferred;
  }
  std::vector<std::string> names;
  for (const std::unique_ptr<Device>& device : devices) names.push_back(to_string(device->name()));
  throw invalid_argument("Cannot assign a device for operation {}: it was assigned to {}, but the devices are [{}]",
                         node.name(), node.device(), absl::StrJoin(names, ", "));
}

std::unique_ptr<const Executable> Environment::compile(ir::Program program, Device& device) const {
  const std::optional<ir::Program> split = ir::split_complex_numbers(program);
  const ir::Program& real = split ? *split : program;
  const bool compiles = !options.interpret && is_compilable(real);
  if (!has_gpus()) return compiles ? device.compile(real) : interpret(std::move(program));
  // Shape arithmetic leaves nothing to run, and so nothing to ask of a GPU.
  const bool is_idle =
      program.size() == std::ssize(program.inputs) && program.outputs.empty() && program.updates.empty();
  return compiles && !is_idle ? staged(device.compile(real), real, device.memory())
                              : staged(interpret(program), program, nullptr);
}

}  // namespace tensormill
