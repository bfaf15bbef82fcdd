#include "devices/staging.h"

#include <absl/container/inlined_vector.h>

#include <forward_list>
#include <utility>
#include <vector>

namespace tensormill {
namespace {

class StagedProgram final : public Executable {
 public:
  StagedProgram(std::unique_ptr<const Executable> inner, const ir::Program& program, DeviceMemory* memory)
      : inner_(std::move(inner)), memory_(memory) {
    std::vector<Use> uses(program.size());
    const auto note = [&](ir::Id id, int origin) {
      if (!uses[id].is_read) uses[id] = {.is_read = true, .origin = origin};
    };
    for (const ir::Instruction& instruction : program.instructions) {
      for (const ir::Id operand : instruction.operands) note(operand, instruction.origin);
    }
    for (const ir::Id output : program.outputs) note(output, program[output].origin);
    for (const auto& [input, value] : program.updates) {
      note(value, program[value].origin);
      note(input, program[value].origin);
      uses[input].is_updated = true;
    }
    for (const ir::Id input : program.inputs) inputs_.push_back(uses[input]);
    for (const ir::Id output : program.outputs) output_origins_.push_back(program[output].origin);
  }

  void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs, const Monitor& monitor,
           int most_runs) const override {
    Tensors near_inputs(inputs.begin(), inputs.end());
    Tensors near_outputs(outputs.begin(), outputs.end());
    std::forward_list<Tensor> copies;
    std::vector<std::pair<const Tensor*, const Tensor*>> returns;  // A copy, and the tensor that it stands for.
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [is_read, is_updated, origin] = inputs_[i];
      if (is_updated ? inputs[i]->memory() == memory_ : !is_read || is_in_reach(*inputs[i])) continue;
      near_inputs[i] = &copies.emplace_front(room_for(*inputs[i], origin));
      copy_elements(*inputs[i], 0, copies.front(), 0, inputs[i]->size());
      if (is_updated) returns.emplace_back(near_inputs[i], inputs[i]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_in_reach(*outputs[i])) continue;
      near_outputs[i] = &copies.emplace_front(room_for(*outputs[i], output_origins_[i]));
      returns.emplace_back(near_outputs[i], outputs[i]);
    }
    // The updates of one run must stand even if the next fails.
    inner_->run(near_inputs, near_outputs, monitor, returns.empty() ? most_runs : 1);
    for (const auto& [copy, original] : returns) copy_elements(*copy, 0, *original, 0, copy->size());
  }

 private:
  using Tensors = absl::InlinedVector<const Tensor*, 64>;

  struct Use {
    bool is_read = false;
    bool is_updated = false;
    int origin = -1;  // That of its first reader.
  };

  bool is_in_reach(const Tensor& tensor) const { return tensor.memory() == nullptr || tensor.memory() == memory_; }

  Tensor room_for(const Tensor& tensor, int origin) const {
    try {
      return {tensor.dtype(), tensor.dims(), memory_};
    } catch (const Error& error) {
      throw ir::InstructionError(error, origin);
    }
  }

  std::unique_ptr<const Executable> inner_;
  DeviceMemory* memory_;
  std::vector<Use> inputs_;
  std::vector<int> output_origins_;
};

}  // namespace

std::unique_ptr<const Executable> staged(std::unique_ptr<const Executable> inner, const ir::Program& program,
                                         DeviceMemory* memory) {
  return std::make_unique<StagedProgram>(std::move(inner), program, memory);
}

}  // namespace tensormill
