#include "runtime/placer.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdio>
#include <string_view>
#include <tuple>

#include "runtime/cluster.h"

namespace tensormill {
namespace {

// The first of the cluster's tasks that has the job and the index that are asked for, or null.
const DeviceName* task_matching(const DeviceName& wanted, const Cluster& cluster) {
  const auto found =
      std::ranges::find_if(cluster.tasks(), [&](const auto& task) { return task_of(wanted).matches(task); });
  return found != cluster.tasks().end() ? &*found : nullptr;
}

// Whether the sessions of other tasks find the node's state by its name.
bool is_shared(const Node& node) {
  if (node.op().role() == Role::kVariable) return true;
  return node.op().find_attr("shared_name") != nullptr && !node.attr<std::string>("shared_name").empty();
}

// All sessions must agree where shared state is. So, as in TensorFlow, it is on the first task by name that will do.
DeviceName device_wanted_by(const Node& node, const Environment& environment) {
  DeviceName wanted = DeviceName::parse(node.device());
  if (!environment.cluster || !is_shared(node)) return wanted;
  const DeviceName* first = nullptr;
  for (const DeviceName& task : environment.cluster->tasks()) {
    if (!task_of(wanted).matches(task)) continue;
    if (first == nullptr || std::tie(task.job, task.task) < std::tie(first->job, first->task)) first = &task;
  }
  return first != nullptr ? wanted.overridden_by(*first) : wanted;
}

Error no_such_device(const Node& node, const Devices& devices, const Environment& environment) {
  std::vector<std::string> names;
  for (const std::unique_ptr<Device>& device : devices) names.push_back(to_string(device->name()));
  std::string choices = fmt::format("the devices are [{}]", absl::StrJoin(names, ", "));
  if (environment.cluster) {
    names.clear();
    for (const DeviceName& task : environment.cluster->tasks()) names.push_back(to_string(task));
    choices += fmt::format(", and the session's tasks are [{}]", absl::StrJoin(names, ", "));
  }
  return invalid_argument("Cannot assign a device for operation {}: it was assigned to {}, but {}", node.name(),
                          node.device(), choices);
}

}  // namespace

Device& place(const Node& node, Device& preferred, const Environment& environment) {
  if (node.device().empty() && !(environment.cluster && is_shared(node))) return preferred;
  DeviceName wanted = device_wanted_by(node, environment);
  const Devices* devices = &environment.devices_beside(preferred);
  Device* first_choice = &preferred;
  if (environment.cluster && !task_of(wanted).matches(preferred.name())) {
    if (const DeviceName* const task = task_matching(wanted, *environment.cluster)) {
      devices = environment.cluster->devices_of(*task);
      if (devices == nullptr) return preferred;  // Only a kernel's function can name a task that its step does not.
      first_choice = &devices->default_device();
    }
  }
  // Towers that were written for more GPUs are dealt out among those that there are.
  const int gpus = devices->gpu_count();
  if (const int index = wanted.index.value_or(0); wanted.type == "GPU" && index >= gpus) {
    wanted = wanted.overridden_by({.type = gpus > 0 ? "GPU" : "CPU", .index = gpus > 0 ? index % gpus : 0});
    report_missing_gpu(environment.options.gpus, wanted);
  }
  const auto find = [&](const DeviceName& name) -> Device* {
    if (name.matches(first_choice->name())) return first_choice;
    const auto found = std::ranges::find_if(*devices, [&](const auto& device) { return name.matches(device->name()); });
    return found != devices->end() ? found->get() : nullptr;
  };
  if (Device* const device = find(wanted)) return *device;
  if (!environment.options.allow_soft_placement) throw no_such_device(node, *devices, environment);
  Device* const alike = find({.type = wanted.type, .index = wanted.type == "GPU" ? wanted.index : std::nullopt});
  return alike != nullptr ? *alike : *first_choice;
}

std::vector<DeviceName> tasks_named_by(std::span<Node* const> nodes, const Environment& environment) {
  absl::flat_hash_set<std::string_view, std::hash<std::string_view>> seen;
  std::vector<DeviceName> tasks;
  for (const Node* node : nodes) {
    if (!is_shared(*node) && !seen.insert(node->device()).second) continue;
    const DeviceName* const task = task_matching(device_wanted_by(*node, environment), *environment.cluster);
    if (task != nullptr && *task != task_of(environment.host())) tasks.push_back(*task);
  }
  return tasks;
}

void log_placement(const StepGraph& graph, std::vector<Node*> nodes, Environment& environment) {
  absl::flat_hash_map<const Node*, const Device*> chosen;
  for (const Vertex& vertex : graph.vertices) {
    using enum Vertex::Kind;
    const bool is_own = vertex.kind == kLowered || vertex.kind == kKernel || vertex.kind == kBlockingKernel;
    if (is_own || vertex.kind == kLoop) chosen[vertex.node] = vertex.device;
  }
  std::ranges::sort(nodes, {}, &Node::id);
  for (const Node* node : nodes) {
    const auto found = chosen.find(node);
    const Device& device =
        found != chosen.end() ? *found->second : place(*node, environment.default_device(), environment);
    const Device* const logged = std::exchange(environment.logged_nodes[node], &device);
    if (logged != nullptr && are_in_one_task(*logged, device)) continue;
    fmt::print("{}: ({}): {}\n", node->name(), node->type(), to_string(device.name()));
  }
  std::fflush(stdout);
}

}  // namespace tensormill
