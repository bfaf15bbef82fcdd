#include "compiler/grid/biases.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace tensormill::ir {
namespace {

using Kind = Statement::Kind;

struct Addition {
  int bias;
  int sum;
};

// The buffers of a nest that is `sum = product + bias` and no more. Half precision is added in float32.
std::optional<Addition> as_addition(const LoopNest& nest, const Call& call, const Schedule& schedule) {
  const std::vector<Statement>& body = nest.kernel.body;
  const DType dtype = call.instruction.dtype;
  const auto is_plain = [&](const Access& access) {
    const Statement& statement = nest.statement_of(access);
    return statement.kind != Kind::kIndex && statement.dtype == dtype && statement.offset == Statement::kNone;
  };
  if (nest.accesses.size() != 3 || !std::ranges::all_of(nest.accesses, is_plain)) return {};
  const bool is_first = nest.accesses[0].buffer == call.result;
  const Access& product = nest.accesses[is_first ? 0 : 1];
  const Access& bias = nest.accesses[is_first ? 1 : 0];
  const Access& sum = nest.accesses[2];

  const auto uncast = [&](int16_t value, DType to) {
    const Statement& cast = body[value];
    return kHalfTypes.contains(dtype) && cast.fn == Fn::kCast && cast.dtype == to ? cast.operands[0] : value;
  };
  const Statement& store = nest.statement_of(sum);
  if (store.kind != Kind::kStore || store.fn != Fn::kCopy) return {};
  const Statement& add = body[uncast(store.operands[0], dtype)];
  if (add.kind != Kind::kMap || add.fn != Fn::kAdd) return {};
  const std::array terms{uncast(add.operands[0], DType::kFloat32), uncast(add.operands[1], DType::kFloat32)};
  if (!std::ranges::is_permutation(terms, std::array{product.statement, bias.statement})) return {};

  const int64_t size = call.instruction.size;
  const int64_t columns = std::get<Dot>(call.instruction.detail).n;
  const auto layout = [&](const Access& access) {
    return Layout{nest.extents, access.strides, access.base}.collapsed();
  };
  const bool fits = product.buffer == call.result && layout(product).is_identity(size) &&
                    layout(sum).is_identity(size) &&
                    layout(bias) == Layout{{size / columns, columns}, {0, 1}}.collapsed();
  // A call cannot be guarded, as the update of an input must be.
  const bool is_fresh = schedule.buffers[sum.buffer].kind != Buffer::Kind::kInput && sum.buffer != bias.buffer &&
                        std::ranges::count(call.operands, sum.buffer) == 0;
  return fits && is_fresh ? std::optional(Addition{bias.buffer, sum.buffer}) : std::nullopt;
}

// For each buffer, a step's number for every access of that step.
struct Uses {
  explicit Uses(const Schedule& schedule) : all(schedule.buffers.size()), writes(schedule.buffers.size()) {
    for (size_t i = 0; i < schedule.steps.size(); ++i) {
      const auto note = [&](int buffer, bool is_write) {
        if (buffer == Access::kNoBuffer) return;
        all[buffer].push_back(i);
        if (is_write) writes[buffer].push_back(i);
      };
      if (const auto* nest = std::get_if<LoopNest>(&schedule.steps[i])) {
        for (const Access& access : nest->accesses)
          note(access.buffer, nest->statement_of(access).kind == Kind::kStore);
      } else {
        const Call& call = std::get<Call>(schedule.steps[i]);
        for (const int operand : call.operands) note(operand, false);
        note(call.result, true);
      }
    }
  }

  std::vector<std::vector<size_t>> all;
  std::vector<std::vector<size_t>> writes;
};

}  // namespace

// The call takes the nest's place, since the bias may be computed between the two.
void fold_biases(Schedule& schedule, absl::FunctionRef<bool(const Dot&, DType)> has_library) {
  const Uses uses(schedule);
  std::vector<Schedule::Step> steps = std::exchange(schedule.steps, {});
  const auto fold = [&](Call& call, size_t place) {
    const auto* dot = std::get_if<Dot>(&call.instruction.detail);
    if (dot == nullptr || has_bias(call)) return false;
    Buffer& product = schedule.buffers[call.result];
    if (product.kind != Buffer::Kind::kTemporary || uses.all[call.result].size() != 2) return false;
    const size_t reader = uses.all[call.result].back();
    const auto changes_meanwhile = [&](int operand) {
      return std::ranges::any_of(uses.writes[operand], [&](size_t step) { return place < step && step < reader; });
    };
    const auto* nest = std::get_if<LoopNest>(&steps[reader]);
    if (nest == nullptr || std::ranges::any_of(call.operands, changes_meanwhile)) return false;
    const std::optional<Addition> addition = as_addition(*nest, call, schedule);
    if (!addition || !has_library(*dot, call.instruction.dtype)) return false;
    product.size = 0;
    call.instruction.fn = Fn::kAdd;
    call.operands.push_back(addition->bias);
    call.result = addition->sum;
    steps[reader] = std::move(call);
    return true;
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    auto* call = std::get_if<Call>(&steps[i]);
    if (call == nullptr || !fold(*call, i)) schedule.steps.push_back(std::move(steps[i]));
  }
}

}  // namespace tensormill::ir
