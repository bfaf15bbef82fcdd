#include "runtime/environment.h"

#include <algorithm>

#include "base/switches.h"
#include "compiler/complex_numbers.h"
#include "devices/cpu/cpu_device.h"
#include "devices/gpu/gpu_device.h"
#include "devices/interpreter.h"
#include "devices/staging.h"
#include "runtime/cluster.h"
#include "runtime/step_graph.h"

namespace tensormill {
namespace {

std::unique_ptr<Device> open_device(const DeviceInfo& info, const GpuOptions& options) {
  if (info.name.type == "CPU") return std::make_unique<cpu::CpuDevice>(info.name);
  const bool allows_tf32 = options.allows_tf32 || is_switched_on("TENSORMILL_TF32");
  return std::make_unique<gpu::GpuDevice>(info.name, info.ordinal,
                                          gpu::DeviceOptions{memory_share(options), allows_tf32});
}

}  // namespace

Site::Site(const DeviceName& task, const SessionOptions& options) : descriptions(list_devices(options)) {
  devices.cpu_count = options.cpu_devices;
  for (DeviceInfo& info : descriptions) {
    info.name = info.name.overridden_by(task);
    devices.push_back(open_device(info, options.gpus));
  }
}

Environment::Environment(SessionOptions session_options, const std::shared_ptr<Site>& server,
                         std::shared_ptr<Cluster> cluster)
    : options(std::move(session_options)),
      site(server ? server : std::make_shared<Site>(DeviceName(), options)),
      devices(site->devices),
      largest_memory(std::ranges::max(site->descriptions, {}, &DeviceInfo::memory_bytes).memory_bytes),
      cluster(std::move(cluster)),
      resources(server && !options.isolates_state ? &server->resources : nullptr) {
  options.mixes_precision |= is_switched_on("TENSORMILL_BFLOAT16");
}

const Devices& Environment::devices_beside(const Device& device) const {
  return cluster ? *cluster->devices_of(task_of(device)) : devices;
}

Variable& Environment::variable(const Node& node, Device& device) {
  const VariableSpec spec = VariableSpec::of(node);
  return are_in_one_task(device, host()) ? resources.variable(spec, device)
                                         : resources.own_variable(spec, device, to_string(device.name()));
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
