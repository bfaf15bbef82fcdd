// Builds a program, and simplifies each instruction as it arrives: it folds constants, composes views, and shares equal
// instructions. One thread uses it at a time. Lowerings reach it through the functions of value.h.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <utility>
#include <vector>

#include "compiler/program.h"
#include "compiler/value.h"

namespace tensormill::ir {

class Builder {
 public:
  struct Update {
    Value input;
    Value value;
  };

  Value input(DType dtype, const Dims& dims, const Revision* revision = nullptr);

  // The instructions that follow come from this node.
  void set_origin(int origin) { origin_ = origin; }

  // The instruction's result, which may turn out to be an earlier or a simpler one.
  Id add(Instruction instruction);
  const Instruction& operator[](Id id) const { return program_[id]; }

  // Sets that flag of the instruction, if it is a write with offsets.
  void mark_injective(Id id);

  // The checks that were asked for since the last call, even those that the program had already.
  std::vector<Id> take_checks() { return std::exchange(checks_, {}); }

  // Whether no input affects the value. If so, evaluate() gives it.
  bool is_static(const Value& value) const { return is_static_[value.id()]; }
  Tensor evaluate(const Value& value);

  // The program, without the instructions that no output, update or check needs.
  Program finish(std::span<const Value> outputs, std::span<const Update> updates = {}) &&;

 private:
  Id simplify(const Instruction& instruction);
  Id simplify_map(const Instruction& map);
  Id simplify_read(const Instruction& read);
  bool is_worth_folding(const Instruction& instruction) const;
  Id add_constant(const Tensor& tensor);
  Id uniform_source(Id id);
  bool is_everywhere(Id id, double number);
  Tensor evaluate(Id id);

  Program program_;
  std::vector<bool> is_static_;
  absl::flat_hash_map<size_t, Id> by_hash_;
  absl::flat_hash_map<Id, Tensor> evaluated_;
  std::vector<Id> checks_;
  int origin_ = -1;
};

}  // namespace tensormill::ir
