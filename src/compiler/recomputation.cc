#include "compiler/recomputation.h"

#include "compiler/dead_code.h"

namespace tensormill::ir {
namespace {

// The most steps that are repeated for one value.
constexpr int kLongestChain = 3;

class Recomputer {
 public:
  explicit Recomputer(const Program& old) : old_(old), chains_(old.size()), places_(old.size()) {
    std::vector<bool> is_stored(old.size());
    for (const Instruction& instruction : old.instructions) {
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        if (instruction.needs_stored(i)) is_stored[instruction.operands[i]] = true;
      }
    }
    for (const Id output : old.outputs) is_stored[output] = true;
    for (const Program::Update& update : old.updates) is_stored[update.value] = true;
    for (Id id = 0; id < old.size(); ++id) {
      const Id source = is_stored[id] ? kNoId : cheap_source(old[id]);
      if (source != kNoId && chains_[source] < kLongestChain) chains_[id] = chains_[source] + 1;
    }
  }

  Program run() && {
    for (Id id = 0; id < old_.size(); ++id) {
      append(id);
      if (old_[id].opcode == Opcode::kDot || old_[id].opcode == Opcode::kConvolution) last_product_ = places_[id];
    }
    for (const Id input : old_.inputs) new_.inputs.push_back(places_[input]);
    for (const Id output : old_.outputs) new_.outputs.push_back(places_[output]);
    for (const auto& [input, value] : old_.updates) new_.updates.push_back({places_[input], places_[value]});
    new_.revisions = old_.revisions;
    return remove_dead_code(std::move(new_));
  }

 private:
  // The one computed array that a sum or a product is of, beside smaller ones that it broadcasts, or else kNoId.
  Id cheap_source(const Instruction& map) const {
    const bool is_cheap = map.fn == Fn::kAdd || map.fn == Fn::kSub || map.fn == Fn::kMul || map.fn == Fn::kNeg;
    if (map.opcode != Opcode::kMap || !is_cheap || map.size == 1) return kNoId;
    Id source = kNoId;
    for (const Id id : map.operands) {
      const Instruction& operand = old_[id];
      if (operand.opcode == Opcode::kRead && operand.is_view() && old_[operand.operands[0]].size < map.size) continue;
      if (operand.is_view() || operand.opcode == Opcode::kInput || (source != kNoId && source != id)) return kNoId;
      source = id;
    }
    return source;
  }

  void append(Id id) {
    Instruction instruction = old_[id];
    for (Id& operand : instruction.operands) {
      if (chains_[operand] > 0 && places_[operand] < last_product_) append(operand);
      operand = places_[operand];
    }
    places_[id] = new_.append(std::move(instruction));
  }

  const Program& old_;
  Program new_;
  std::vector<int> chains_;  // The steps that it takes to compute each value again, or zero if it is kept.
  std::vector<Id> places_;   // Of each one's latest copy.
  Id last_product_ = kNoId;
};

}  // namespace

Program recompute_cheap_values(const Program& program) { return Recomputer(program).run(); }

}  // namespace tensormill::ir
