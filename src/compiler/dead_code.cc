#include "compiler/dead_code.h"

namespace tensormill::ir {

Program remove_dead_code(Program program) {
  std::vector<bool> is_live(program.size());
  for (Id id : program.outputs) is_live[id] = true;
  for (const Program::Update& update : program.updates) is_live[update.value] = true;
  for (Id id = program.size() - 1; id >= 0; --id) {
    if (program[id].opcode == Opcode::kInput || program[id].opcode == Opcode::kCheck) is_live[id] = true;
    if (!is_live[id]) continue;
    for (Id operand : program[id].operands) is_live[operand] = true;
  }

  Program result{.revisions = std::move(program.revisions)};
  result.instructions.reserve(program.size());
  std::vector<Id> renamed(program.size(), kNoId);
  for (Id id = 0; id < program.size(); ++id) {
    if (!is_live[id]) continue;
    for (Id& operand : program.instructions[id].operands) operand = renamed[operand];
    renamed[id] = result.append(std::move(program.instructions[id]));
  }
  for (Id id : program.inputs) result.inputs.push_back(renamed[id]);
  for (Id id : program.outputs) result.outputs.push_back(renamed[id]);
  for (const auto& [input, value] : program.updates) result.updates.push_back({renamed[input], renamed[value]});
  return result;
}

}  // namespace tensormill::ir
