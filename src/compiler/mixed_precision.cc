#include "compiler/mixed_precision.h"

#include <algorithm>

#include "compiler/dead_code.h"
#include "compiler/rewriter.h"

namespace tensormill::ir {
namespace {

bool is_float32_product(const Instruction& instruction) {
  return instruction.dtype == DType::kFloat32 &&
         (instruction.opcode == Opcode::kDot || instruction.opcode == Opcode::kConvolution);
}

// Whether all the rows of its first operand meet all of its second.
bool has_weights(const Instruction& product) {
  if (const auto* dot = std::get_if<Dot>(&product.detail)) return dot->batch == 1 && !dot->transpose_a;
  return std::get<Convolution>(product.detail).pass != Convolution::Pass::kFilterGradient;
}

Value rounded(const Value& x) { return widen(cast(x, DType::kBFloat16)); }

// What `id` is a cast of, if that has this dtype, or else kNoId.
Id cast_from(const Program& program, Id id, DType dtype) {
  const Instruction& cast = program[id];
  const bool matches = cast.opcode == Opcode::kMap && cast.fn == Fn::kCast && program[cast.operands[0]].dtype == dtype;
  return matches ? cast.operands[0] : kNoId;
}

}  // namespace

Program round_products(Program program, absl::FunctionRef<bool(int origin)> is_chosen) {
  const auto changes = [&](const Instruction& old) { return is_float32_product(old) && is_chosen(old.origin); };
  if (std::ranges::none_of(program.instructions, changes)) return program;
  return Rewriter::rewrite(program, [&](const Rewriter& now, Id id) {
    Instruction product = program[id];
    if (!changes(product)) return Value();
    Builder& builder = now[product.operands[0]].builder();
    for (Id& operand : product.operands) operand = rounded(now[operand]).id();
    return rounded({builder, builder.add(std::move(product)), {program[id].size}});
  });
}

std::optional<Program> leave_rounding_to_products(const Program& program) {
  std::vector<bool> has_revision(program.size());
  for (size_t i = 0; i < program.inputs.size(); ++i) has_revision[program.inputs[i]] = program.revisions[i] != nullptr;

  std::optional<Program> result;
  for (Id id = 0; id < program.size(); ++id) {
    if (!is_float32_product(program[id]) || !has_weights(program[id])) continue;
    const Id narrow = cast_from(program, program[id].operands[1], DType::kBFloat16);
    if (narrow == kNoId) continue;
    const Id wide = cast_from(program, narrow, DType::kFloat32);
    const Id weights = wide != kNoId ? wide : narrow;
    if (!has_revision[weights] && program[weights].opcode != Opcode::kConstant) continue;
    if (!result) result = program;
    result->instructions[id].fn = Fn::kCast;
    result->instructions[id].operands[1] = weights;
  }
  if (result) result = remove_dead_code(std::move(*result));
  return result;
}

}  // namespace tensormill::ir
