#include "compiler/storage.h"

#include <algorithm>

namespace tensormill::ir {
namespace {

bool is_computed(const Instruction& instruction) {
  return !instruction.is_view() && instruction.opcode != Opcode::kInput && instruction.opcode != Opcode::kConstant &&
         instruction.opcode != Opcode::kUndefined;
}

class StorageRewriter {
 public:
  explicit StorageRewriter(const Program& old)
      : old_(old), uses_(old.size()), renamed_(old.size(), kNoId), stored_(old.size(), kNoId) {
    for (const Instruction& instruction : old.instructions) {
      for (Id operand : instruction.operands) ++uses_[operand];
    }
    for (Id output : old.outputs) ++uses_[output];
    for (const Program::Update& update : old.updates) ++uses_[update.value];
  }

  Program run() && {
    std::vector<std::vector<Id>> chains;
    std::vector<bool> is_deferred(old_.size());
    for (const Program::Update& update : old_.updates) {
      for (Id link : chains.emplace_back(writes_in_place(update))) is_deferred[link] = true;
    }
    for (Id id = 0; id < old_.size(); ++id) {
      if (!is_deferred[id]) renamed_[id] = new_.append(rewritten(old_[id]));
    }
    for (Id input : old_.inputs) new_.inputs.push_back(renamed_[input]);
    new_.revisions = old_.revisions;

    std::vector<bool> is_output(old_.size());
    for (Id output : old_.outputs) {
      new_.outputs.push_back(is_computed(old_[output]) && !is_output[output] ? renamed_[output] : copy(output));
      is_output[output] = true;
    }
    append_updates(chains);
    return std::move(new_);
  }

 private:
  // The writes that make an update's value from its input, first to last, if nothing else sees their results. Then
  // changing a few rows of a table does not copy the table.
  std::vector<Id> writes_in_place(const Program::Update& update) const {
    std::vector<Id> chain;
    for (Id link = update.value; link != update.input; link = old_[link].operands[0]) {
      if (old_[link].opcode != Opcode::kWrite || uses_[link] != 1) return {};
      chain.push_back(link);
    }
    std::ranges::reverse(chain);
    return chain;
  }

  void append_updates(const std::vector<std::vector<Id>>& chains) {
    // No update reads an input itself, which another might have changed by then.
    std::vector<std::vector<Instruction>> writes(chains.size());
    for (size_t i = 0; i < chains.size(); ++i) {
      for (Id link : chains[i]) writes[i].push_back(old_[link]);
      if (chains[i].empty()) {
        const auto [input, value] = old_.updates[i];
        writes[i].push_back({.opcode = Opcode::kWrite,
                             .dtype = old_[value].dtype,
                             .size = old_[value].size,
                             .operands = {input, value},
                             .detail = Layout::dense({old_[value].size}).collapsed(),
                             .origin = old_[value].origin});
      }
      for (Instruction& write : writes[i]) {
        for (Id& operand : std::span(write.operands).subspan(1)) {
          operand = is_computed(old_[operand]) ? renamed_[operand] : copy(operand);
        }
      }
    }
    for (size_t i = 0; i < chains.size(); ++i) {
      Id base = renamed_[old_.updates[i].input];
      for (Instruction& write : writes[i]) {
        write.operands[0] = base;
        base = new_.append(std::move(write));
      }
    }
  }

  Instruction rewritten(const Instruction& old) {
    Instruction result = old;
    for (size_t i = 0; i < old.operands.size(); ++i) {
      const Id operand = old.operands[i];
      if (old.opcode == Opcode::kWrite && i == 0) {
        result.operands[i] = writable(operand);
      } else {
        result.operands[i] = old.needs_stored(i) ? stored(operand) : renamed_[operand];
      }
    }
    const bool is_in_a_loop = old.is_elementwise() || old.opcode == Opcode::kWrite;
    for (size_t i = old.operands.size(); is_in_a_loop && !loop_extents(new_, result);) {
      --i;
      result.operands[i] = stored(old.operands[i]);
    }
    return result;
  }

  // These take an instruction of the old program, and give one of the new.

  Id copy(Id id) {
    const Instruction& source = old_[id];
    return new_.append({.opcode = Opcode::kMap,
                        .dtype = source.dtype,
                        .size = source.size,
                        .operands = {renamed_[id]},
                        .origin = source.origin});
  }

  Id stored(Id id) {
    if (!old_[id].is_view()) return renamed_[id];
    if (stored_[id] == kNoId) stored_[id] = copy(id);
    return stored_[id];
  }

  Id writable(Id id) {
    if (old_[id].opcode == Opcode::kUndefined) return new_.append(old_[id]);
    return is_computed(old_[id]) && uses_[id] == 1 ? renamed_[id] : copy(id);
  }

  const Program& old_;
  Program new_;
  std::vector<int> uses_;
  std::vector<Id> renamed_;
  std::vector<Id> stored_;
};

}  // namespace

Program make_storage_explicit(const Program& program) { return StorageRewriter(program).run(); }

std::vector<Id> storage_roots(const Program& program) {
  std::vector<Id> roots(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    roots[id] = program[id].opcode == Opcode::kWrite ? roots[program[id].operands[0]] : id;
  }
  return roots;
}

std::optional<Dims> loop_extents(const Program& program, const Instruction& instruction) {
  std::optional<Dims> extents = instruction.opcode == Opcode::kMap
                                    ? Dims(instruction.size == 1 ? 0 : 1, instruction.size)
                                    : instruction.layout().extents;
  for (size_t i = 0; i < instruction.operands.size() && extents; ++i) {
    const Instruction& operand = program[instruction.operands[i]];
    if (operand.is_view()) extents = common_refinement(*extents, operand.layout().extents);
  }
  return extents;
}

}  // namespace tensormill::ir
