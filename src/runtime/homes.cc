#include "runtime/homes.h"

#include <algorithm>

#include "runtime/planner.h"

namespace tensormill {

Device* Homes::of(const Output& handle) const {
  const auto found = homes_.find(handle);
  return found != homes_.end() ? found->second : nullptr;
}

void Homes::set(const Output& handle, Device* home) {
  if (home != nullptr) homes_[handle] = home;
}

void Homes::note(Node& node, Device* device) {
  const Role role = node.op().role();
  if (role == Role::kCompute || role == Role::kMerge) require_one(node.inputs());
  for (const Output& output : node.outputs()) {
    if (output.dtype() != DType::kResource && output.dtype() != DType::kVariant) continue;
    if (role == Role::kCompute && device != nullptr) {
      set(output, device);
    } else if (!node.inputs().empty()) {
      const bool is_parallel = role == Role::kLoop || role == Role::kAlias;
      set(output, of(node.input(is_parallel ? output.index : 0)));
    }
  }
}

Device* Homes::required_for(Node& node) const {
  for (const Output& input : node.inputs()) {
    if (Device* const home = of(input)) return home;
  }
  return std::ranges::count(node.outputs(), DType::kVariant, &Output::dtype) > 0 ? home_of_lists_ : nullptr;
}

void Homes::require_one(std::span<const Output> values) const {
  if (home_of_lists_ != nullptr) return;
  const auto first = std::ranges::find_if(values, [&](const Output& value) { return of(value) != nullptr; });
  for (const Output& value : std::span(first, values.end())) {
    if (of(value) == nullptr || are_in_one_task(*of(value), *of(*first))) continue;
    // A resource outlasts the step, so it cannot be the one to move.
    throw ScatteredObjects(first->dtype() == DType::kResource ? of(*first) : &host_);
  }
}

}  // namespace tensormill
