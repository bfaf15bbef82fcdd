#include "runtime/region.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <forward_list>

#include "graph/variables.h"

namespace tensormill {
namespace {

// Between such bursts a loop lets other tasks run, and other steps take its variables' locks.
constexpr int kIterationsAtATime = 1024;

// In a key, it marks the rank of integers that the host cannot check.
constexpr int64_t kOnDevice = int64_t{1} << 32;

// A binding takes some hundred bytes for each op, so a very large region keeps fewer.
size_t binding_capacity(const Recipe& recipe) { return std::clamp<size_t>(1'000'000 / recipe.ops.size(), 8, 1024); }

bool is_steady_tensor(const Recipe::Input& input) { return input.is_steady && input.variable == nullptr; }

}  // namespace

Tensor writable_in(DeviceMemory* memory, const Tensor& tensor) {
  if (tensor.memory() != memory && kPlainTypes.contains(tensor.dtype())) return tensor.in(memory);
  return tensor.is_sole_owner() ? tensor : tensor.clone();
}

Region::Region(Recipe recipe, Environment& environment)
    : recipe_(std::move(recipe)),
      environment_(environment),
      has_steady_tensors_(std::ranges::any_of(recipe_.inputs, is_steady_tensor)),
      bindings_(binding_capacity(recipe_)) {
  find_known_inputs();
  find_locked_variables();
}

void Region::find_known_inputs() {
  std::vector<bool> is_known(recipe_.register_count);
  for (auto op = recipe_.ops.rbegin(); op != recipe_.ops.rend(); ++op) {
    const auto first = is_known.begin() + op->first_output;
    const bool gives_known = std::find(first, first + op->output_count(), true) != first + op->output_count();
    for (const auto& [reg, use, is_reference] : op->inputs) {
      if (use == ArgDef::Use::kKnown || (gives_known && use == ArgDef::Use::kElements)) is_known[reg] = true;
    }
  }
  for (Recipe::Input& input : recipe_.inputs) input.is_known = is_known[input.reg];
}

void Region::find_locked_variables() {
  std::vector<bool> is_locked(recipe_.register_count);
  for (const Recipe::Op& op : recipe_.ops) {
    // A write that cannot be told otherwise, such as AssignAddVariableOp, is atomic.
    const bool may_choose = op.node->op().find_attr("use_locking") != nullptr;
    if (may_choose ? !op.node->attr<bool>("use_locking") : !writes_variables(*op.node)) continue;
    for (const Recipe::Argument& argument : op.inputs) {
      if (argument.is_reference) is_locked[argument.reg] = true;
    }
  }
  for (const Recipe::Input& input : recipe_.inputs) {
    if (is_locked[input.reg]) locked_.push_back(input.variable);
  }
  std::ranges::sort(locked_);
}

Results<Tensor> Region::run(Inputs& inputs, Lanes::Lease& lease, StepWatch& watch) const {
  absl::InlinedVector<std::unique_lock<std::recursive_mutex>, 4> locks;
  for (Variable* variable : locked_) locks.emplace_back(variable->update_mutex());
  absl::InlinedVector<std::shared_ptr<const Tensor>, 32> storages;
  std::forward_list<Tensor> fetched;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Variable* variable = recipe_.inputs[i].variable)
      inputs[i] = storages.emplace_back(variable->storage()).get();
    if (recipe_.inputs[i].is_known && inputs[i] != nullptr && inputs[i]->memory() != nullptr)
      inputs[i] = &fetched.emplace_front(inputs[i]->on_host());
  }

  Key key = key_of(inputs);
  std::span<const ir::Revision> revisions;
  if (has_steady_tensors_) {
    if (!lease) lease = lanes_.borrow(inputs.size());
    revisions = *lease;
    key.push_back(std::bit_cast<intptr_t>(lease.get()));
  }
  try {
    const auto binding = bindings_.get(key, [&] { return bind_region(recipe_, inputs, revisions, environment_); });
    return binding->executable ? execute(*binding, inputs, watch) : Results<Tensor>();
  } catch (const ir::InstructionError& error) {
    throw recipe_.ops[std::max(error.origin(), 0)].node->blame(error);
  }
}

Region::Key Region::key_of(const Inputs& inputs) const {
  Key key;
  const auto append_bytes = [&](const void* data, size_t bytes) {
    const size_t start = key.size();
    key.resize(start + 1 + (bytes + 7) / 8);
    key[start] = static_cast<int64_t>(bytes);
    if (bytes > 0) std::memcpy(&key[start + 1], data, bytes);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* input = inputs[i];
    key.push_back(input != nullptr ? input->rank() : kUnknown);
    if (input == nullptr) continue;
    if (input->memory() != nullptr && kIntegerTypes.contains(input->dtype())) key.back() += kOnDevice;
    for (int64_t extent : input->dims()) key.push_back(extent);
    if (!recipe_.inputs[i].is_known) continue;
    if (input->dtype() == DType::kString) {
      for (const std::string& text : input->elements<std::string>()) append_bytes(text.data(), text.size());
    } else {
      append_bytes(input->data(), input->bytes());
    }
  }
  return key;
}

Results<Tensor> Region::execute(const Binding& binding, const Inputs& inputs, StepWatch& watch) const {
  Results<Tensor> results;
  results.reserve(binding.results.size());
  Inputs outputs;
  for (const Binding::Result& result : binding.results) {
    try {
      if (result.is_computed()) {
        outputs.push_back(&results.emplace_back(result.dtype, result.dims, result.memory));
        continue;
      }
      const Tensor& given = result.constant ? result.constant : *inputs[result.forwarded_input];
      results.push_back(result.variable != nullptr ? writable_in(result.memory, given).reshaped(result.dims)
                                                   : given.reshaped(result.dims));
    } catch (const Error& error) {
      throw ir::InstructionError(error, result.op);
    }
  }

  Inputs arguments;
  for (int index : binding.arguments) arguments.push_back(inputs[index]);
  absl::InlinedVector<std::pair<uint64_t, Tensor>, 4> positions(binding.draws.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    auto& [position, tensor] = positions[i];
    position = binding.draws[i].stream->reserve(binding.draws[i].blocks);
    arguments.push_back(&(tensor = Tensor::borrow(DType::kUInt64, {}, &position)));
  }
  if (binding.host_checks) binding.host_checks->run(arguments, {}, {[] {}});
  std::vector<Monitor::Span> spans;
  // A loop's earlier iterations stand even if a later one fails.
  const absl::Cleanup count_updates = [&] {
    for (Variable* variable : binding.updated) ++variable->revision();
  };
  binding.executable->run(arguments, outputs, {[&] { watch.poll(); }, watch.is_tracing() ? &spans : nullptr},
                          recipe_.carries.empty() ? 1 : kIterationsAtATime);
  for (const auto& [origin, begin, end] : spans)
    watch.record(*recipe_.ops[std::max(origin, 0)].node, *recipe_.device, begin, end);

  for (; results.size() > recipe_.outputs.size(); results.pop_back()) {
    binding.results[results.size() - 1].variable->replace(std::move(results.back()));
  }
  return results;
}

}  // namespace tensormill
