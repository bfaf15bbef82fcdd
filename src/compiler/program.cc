#include "compiler/program.h"

#include <array>

namespace tensormill::ir {

Error Complaint::with(std::span<const Tensor> witnesses) const {
  std::string text = message;
  size_t at = 0;
  for (const Tensor& witness : witnesses) {
    at = text.find("{}", at);
    if (at == std::string::npos) break;
    text.replace(at, 2, to_string(witness.reshaped({})));
  }
  return {code, text};
}

Id Instruction::offsets() const {
  const bool has_offsets =
      (opcode == Opcode::kRead && operands.size() == 2) || (opcode == Opcode::kWrite && operands.size() == 3);
  return has_offsets ? operands.back() : kNoId;
}

Id Program::append(Instruction instruction) {
  instructions.push_back(std::move(instruction));
  return size() - 1;
}

std::string to_string(const Program& program) {
  static constexpr std::array kOpcodeNames{"input", "constant", "undefined", "iota",        "map",
                                           "read",  "write",    "dot",       "convolution", "check"};
  std::string text;
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program[id];
    text += fmt::format("%{}: {}[{}] = {}", id, to_string(instruction.dtype), instruction.size,
                        kOpcodeNames[static_cast<int>(instruction.opcode)]);
    if (instruction.opcode == Opcode::kMap || instruction.opcode == Opcode::kWrite) {
      text += fmt::format(" {}", name_of(instruction.fn));
    }
    for (Id operand : instruction.operands) text += fmt::format(" %{}", operand);
    if (const auto* layout = std::get_if<Layout>(&instruction.detail)) text += " at " + to_string(*layout);
    if (instruction.is_injective) text += " once each";
    if (const auto* tensor = std::get_if<Tensor>(&instruction.detail)) text += ' ' + to_string(*tensor, 4);
    text += '\n';
  }
  for (Id output : program.outputs) text += fmt::format("output %{}\n", output);
  for (const auto& [input, value] : program.updates) text += fmt::format("update %{} with %{}\n", input, value);
  return text;
}

}  // namespace tensormill::ir
