#include "compiler/input_checks.h"

#include <algorithm>
#include <utility>

#include "compiler/dead_code.h"

namespace tensormill::ir {
namespace {

// The host passes over this many elements in a few tens of microseconds.
constexpr int64_t kLargestCheapArray = 1 << 17;

std::vector<bool> find_cheap_values(const Program& program, const std::vector<bool>& at_hand) {
  std::vector<bool> is_cheap(program.size());
  for (size_t i = 0; i < program.inputs.size(); ++i) is_cheap[program.inputs[i]] = at_hand[i];
  for (const Program::Update& update : program.updates) is_cheap[update.input] = false;
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program[id];
    const Opcode opcode = instruction.opcode;
    const bool counts =
        opcode == Opcode::kCheck || instruction.dtype == DType::kBool || kIntegerTypes.contains(instruction.dtype);
    is_cheap[id] = counts && (opcode != Opcode::kInput || is_cheap[id]) && opcode != Opcode::kDot &&
                   opcode != Opcode::kConvolution && instruction.size <= kLargestCheapArray &&
                   std::ranges::all_of(instruction.operands, [&](Id operand) { return is_cheap[operand]; });
  }
  return is_cheap;
}

}  // namespace

std::optional<Program> take_input_checks(Program& program, const std::vector<bool>& at_hand) {
  const std::vector<bool> is_cheap = find_cheap_values(program, at_hand);
  Program checks{.instructions = program.instructions, .inputs = program.inputs, .revisions = program.revisions};
  bool has_any = false;
  for (Id id = 0; id < program.size(); ++id) {
    if (program[id].opcode != Opcode::kCheck) continue;
    has_any |= is_cheap[id];
    (is_cheap[id] ? program : checks).instructions[id] = {};
  }
  if (!has_any) return std::nullopt;
  std::vector<int> host_outputs = std::move(program.host_outputs);
  program = remove_dead_code(std::move(program));
  program.host_outputs = std::move(host_outputs);
  return remove_dead_code(std::move(checks));
}

}  // namespace tensormill::ir
