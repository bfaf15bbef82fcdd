#include "compiler/builder.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <string_view>

#include "compiler/dead_code.h"
#include "compiler/evaluator.h"

namespace tensormill::ir {
namespace {

// The evaluator is slow and runs for each binding, so larger constant expressions are left to kernels.
constexpr int64_t kLargestFold = 1024;

// Equal constants up to this size are found by their contents, and larger ones by their address.
constexpr int64_t kLargestHashedConstant = 64;

size_t hash_of(const Instruction& instruction) {
  size_t detail = 0;
  if (const auto* layout = std::get_if<Layout>(&instruction.detail)) {
    detail = absl::HashOf(layout->extents, layout->strides, layout->base);
  } else if (const auto* tensor = std::get_if<Tensor>(&instruction.detail)) {
    const bool by_contents = kPlainTypes.contains(tensor->dtype()) && tensor->size() <= kLargestHashedConstant;
    detail = by_contents ? absl::HashOf(std::string_view(tensor->data<char>(), tensor->bytes()))
                         : absl::HashOf(tensor->data());
  }
  return absl::HashOf(instruction.opcode, instruction.dtype, instruction.fn, instruction.size, instruction.operands,
                      detail);
}

bool computes_the_same(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.dtype == b.dtype && a.fn == b.fn && a.size == b.size && a.operands == b.operands &&
         a.detail == b.detail;
}

}  // namespace

Value Builder::input(DType dtype, const Dims& dims, const Revision* revision) {
  const Id id = program_.append({.opcode = Opcode::kInput, .dtype = dtype, .size = element_count(dims)});
  program_.inputs.push_back(id);
  program_.revisions.push_back(revision);
  is_static_.push_back(false);
  return {*this, id, dims};
}

Id Builder::add(Instruction instruction) {
  instruction.origin = origin_;
  if (const Id simpler = simplify(instruction); simpler != kNoId) return simpler;

  const auto [known, is_new] = by_hash_.try_emplace(hash_of(instruction), program_.size());
  const bool is_known = !is_new && computes_the_same(program_[known->second], instruction);
  if (instruction.opcode == Opcode::kCheck) checks_.push_back(is_known ? known->second : program_.size());
  if (is_known) return known->second;
  is_static_.push_back(std::ranges::all_of(instruction.operands, [&](Id id) -> bool { return is_static_[id]; }));
  return program_.append(std::move(instruction));
}

void Builder::mark_injective(Id id) {
  Instruction& write = program_.instructions[id];
  write.is_injective = write.opcode == Opcode::kWrite && write.offsets() != kNoId;
}

Id Builder::simplify(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kConstant || instruction.opcode == Opcode::kCheck) return kNoId;
  if (instruction.size == 0) return add_constant(Tensor(instruction.dtype, {0}));
  if (instruction.opcode == Opcode::kWrite && instruction.layout().size() == 0) return instruction.operands[0];

  Id simpler = kNoId;
  if (instruction.opcode == Opcode::kMap) simpler = simplify_map(instruction);
  if (instruction.opcode == Opcode::kRead) simpler = simplify_read(instruction);
  if (instruction.opcode == Opcode::kWrite && instruction.fn == Fn::kCopy && instruction.offsets() == kNoId &&
      instruction.layout().is_identity(instruction.size)) {
    simpler = instruction.operands[1];
  }
  if (simpler != kNoId || !is_worth_folding(instruction)) return simpler;

  std::vector<Tensor> operands;
  for (Id operand : instruction.operands) operands.push_back(evaluate(operand));
  return add_constant(ir::evaluate(instruction, operands));
}

// Fills and ranges are not spelled out, however short: they cost a kernel nothing, and one kernel serves every length.
bool Builder::is_worth_folding(const Instruction& instruction) const {
  if (instruction.opcode == Opcode::kUndefined || instruction.size > kLargestFold) return false;
  int64_t stored = 0;
  for (Id operand : instruction.operands) {
    if (!is_static_[operand] || program_[operand].size > kLargestFold) return false;
    if (program_[operand].opcode == Opcode::kConstant) stored += program_[operand].size;
  }
  return instruction.size <= std::max<int64_t>(stored, 1);
}

Id Builder::simplify_map(const Instruction& map) {
  const auto& operands = map.operands;
  switch (map.fn) {
    case Fn::kCast:
    case Fn::kBitcast:
      if (program_[operands[0]].dtype == map.dtype) return operands[0];
      break;
    case Fn::kMul:
      if (is_everywhere(operands[0], 1)) return operands[1];
      [[fallthrough]];
    case Fn::kDiv:
      if (is_everywhere(operands[1], 1)) return operands[0];
      break;
    case Fn::kSelect:
      if (is_everywhere(operands[0], 1)) return operands[1];
      if (is_everywhere(operands[0], 0)) return operands[2];
      break;
    default: break;
  }

  // A function of broadcast scalars is computed once, and then broadcast.
  if (map.size == 1 || map.size != program_[operands[0]].size) return kNoId;
  Instruction scalar = map;
  scalar.size = 1;
  for (Id& operand : scalar.operands) {
    if ((operand = uniform_source(operand)) == kNoId) return kNoId;
  }
  return add({.opcode = Opcode::kRead,
              .dtype = map.dtype,
              .size = map.size,
              .operands = {add(std::move(scalar))},
              .detail = Layout{{map.size}, {0}}});
}

Id Builder::simplify_read(const Instruction& read) {
  if (read.offsets() != kNoId) return kNoId;
  const Instruction& source = program_[read.operands[0]];
  if (read.layout().is_identity(source.size)) return read.operands[0];

  const std::optional<Layout> layout = source.is_view() ? compose(source.layout(), read.layout()) : std::nullopt;
  if (!layout) return kNoId;
  Instruction view = source;
  view.size = read.size;
  view.detail = *layout;
  return add(std::move(view));
}

Id Builder::add_constant(const Tensor& tensor) {
  return add({.opcode = Opcode::kConstant, .dtype = tensor.dtype(), .size = tensor.size(), .detail = tensor});
}

// The scalar that `id` is or repeats, or kNoId.
Id Builder::uniform_source(Id id) {
  const Instruction& read = program_[id];
  if (read.size == 1) return id;
  const bool repeats = read.opcode == Opcode::kRead && read.is_view() && program_[read.operands[0]].size == 1;
  return repeats ? read.operands[0] : kNoId;
}

bool Builder::is_everywhere(Id id, double number) {
  const Id source = uniform_source(id);
  if (source == kNoId || program_[source].opcode != Opcode::kConstant) return false;
  const Tensor& scalar = program_[source].constant();
  return (kRealTypes | DTypeSet{DType::kBool}).contains(scalar.dtype()) && scalar.number() == number;
}

Tensor Builder::evaluate(const Value& value) {
  if (!is_static(value)) throw internal_error("A value is needed before the step runs, but depends on its inputs");
  return evaluate(value.id()).reshaped(value.dims());
}

Tensor Builder::evaluate(Id id) {
  if (program_[id].opcode == Opcode::kConstant) return program_[id].constant();
  std::vector<Id> pending{id};
  std::vector<Tensor> operands;
  while (!pending.empty()) {
    const Id next = pending.back();
    operands.clear();
    for (Id operand : program_[next].operands) {
      if (const auto known = evaluated_.find(operand); known != evaluated_.end()) {
        operands.push_back(known->second);
      } else {
        pending.push_back(operand);
      }
    }
    if (pending.back() != next) continue;
    if (!evaluated_.contains(next)) evaluated_.emplace(next, ir::evaluate(program_[next], operands));
    pending.pop_back();
  }
  return evaluated_.at(id);
}

Program Builder::finish(std::span<const Value> outputs, std::span<const Update> updates) && {
  for (const Value& output : outputs) program_.outputs.push_back(output.id());
  for (const auto& [input, value] : updates) {
    if (input.id() != value.id() && value.size() > 0) program_.updates.push_back({input.id(), value.id()});
  }
  return remove_dead_code(std::move(program_));
}

}  // namespace tensormill::ir
