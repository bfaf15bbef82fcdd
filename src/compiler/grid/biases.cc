#include "compiler/grid/biases.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace tensormill::ir {
namespace {

using Kind = Statement::Kind;

Layout layout_of(const Access& access, const LoopNest& nest) {
  return Layout{nest.extents, access.strides, access.base}.collapsed();
}

bool is_plain(const Statement& statement, Kind kind) {
  return statement.kind == kind && statement.fn == Fn::kCopy && statement.offset == Statement::kNone;
}

// The load that a statement is, or widens from half precision. Null if there is none.
const Access* load_behind(int16_t value, const LoopNest& nest) {
  const std::vector<Statement>& body = nest.kernel.body;
  if (const Statement& cast = body[value];
      cast.fn == Fn::kCast && cast.dtype == DType::kFloat32 && kHalfTypes.contains(body[cast.operands[0]].dtype)) {
    value = cast.operands[0];
  }
  if (!is_plain(body[value], Kind::kLoad)) return nullptr;
  return &*std::ranges::find(nest.accesses, value, &Access::statement);
}

struct Addition {
  int bias;
  int sum;
};

// The buffers of a nest that is `sum = product + bias` and no more. Half precision is added in float32.
std::optional<Addition> as_addition(const LoopNest& nest, const Call& call) {
  if (nest.accesses.size() != 3) return {};
  const std::vector<Statement>& body = nest.kernel.body;
  const Access& sum = nest.accesses.back();
  const Statement& store = nest.statement_of(sum);
  if (!is_plain(store, Kind::kStore) || store.dtype != call.instruction.dtype) return {};
  const Statement& stored = body[store.operands[0]];
  const Statement& add = kHalfTypes.contains(store.dtype) && stored.fn == Fn::kCast ? body[stored.operands[0]] : stored;
  if (add.kind != Kind::kMap || add.fn != Fn::kAdd) return {};
  const Access* product = load_behind(add.operands[0], nest);
  const Access* bias = load_behind(add.operands[1], nest);
  if (product == nullptr || bias == nullptr) return {};
  if (bias->buffer == call.result) std::swap(product, bias);

  const int64_t size = call.instruction.size;
  const int64_t columns = std::get<Dot>(call.instruction.detail).n;
  const bool fits = product->buffer == call.result && product != bias && layout_of(*product, nest).is_identity(size) &&
                    layout_of(sum, nest).is_identity(size) &&
                    layout_of(*bias, nest) == Layout{{size / columns, columns}, {0, 1}}.collapsed();
  return fits ? std::optional(Addition{bias->buffer, sum.buffer}) : std::nullopt;
}

class Folder {
 public:
  Folder(Schedule& schedule, absl::FunctionRef<bool(const Dot&, DType)> has_library)
      : buffers_(schedule.buffers),
        steps_(schedule.steps),
        has_library_(has_library),
        uses_(buffers_.size()),
        writes_(buffers_.size()),
        is_dropped_(steps_.size()) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (const auto* nest = std::get_if<LoopNest>(&steps_[i])) {
        for (const Access& access : nest->accesses)
          note(access.buffer, i, nest->statement_of(access).kind == Kind::kStore);
      } else {
        const Call& call = std::get<Call>(steps_[i]);
        for (const int operand : call.operands) note(operand, i, false);
        note(call.result, i, true);
      }
    }
  }

  void run() && {
    for (size_t i = 0; i < steps_.size(); ++i) fold(i);
    for (size_t i = 0; Schedule::Step & step : std::exchange(steps_, {})) {
      if (!is_dropped_[i++]) steps_.push_back(std::move(step));
    }
  }

 private:
  void note(int buffer, size_t step, bool is_write) {
    if (buffer == Access::kNoBuffer) return;
    uses_[buffer].push_back(step);
    if (is_write) writes_[buffer].push_back(step);
  }

  bool is_read_once(int buffer) const {
    return buffers_[buffer].kind == Buffer::Kind::kTemporary && uses_[buffer].size() == 2;
  }

  // After one step, up to and in another.
  bool changes(int buffer, size_t after, size_t last) const {
    return std::ranges::any_of(writes_[buffer], [&](size_t step) { return after < step && step <= last; });
  }

  void drop_writer(int buffer) {
    is_dropped_[writes_[buffer].front()] = true;
    buffers_[buffer].size = 0;
  }

  // A bias in half precision is widened once, before it is broadcast. This finds what it was, if that still holds.
  int unwidened(int wide, size_t reader) const {
    if (writes_[wide].size() != 1) return wide;
    const size_t writer = writes_[wide].front();
    const auto* nest = std::get_if<LoopNest>(&steps_[writer]);
    if (nest == nullptr || writer >= reader) return wide;
    const auto is_whole = [&](const Access& access) {
      return layout_of(access, *nest).is_identity(buffers_[wide].size);
    };
    const Access& store = *std::ranges::find(nest->accesses, wide, &Access::buffer);
    if (!is_plain(nest->statement_of(store), Kind::kStore) || !is_whole(store)) return wide;
    const Access* load = load_behind(nest->statement_of(store).operands[0], *nest);
    const bool holds = load != nullptr && is_whole(*load) && !changes(load->buffer, writer, reader) &&
                       std::ranges::count(writes_[load->buffer], writer) == 0;
    return holds ? load->buffer : wide;
  }

  // The call takes the nest's place, since the bias may be computed between the two.
  void fold(size_t place) {
    const auto* plain = std::get_if<Call>(&steps_[place]);
    if (plain == nullptr || plain->instruction.opcode != Opcode::kDot || has_bias(*plain)) return;
    if (!is_read_once(plain->result)) return;
    const size_t reader = uses_[plain->result].back();
    const auto* nest = std::get_if<LoopNest>(&steps_[reader]);
    const std::optional<Addition> addition = nest != nullptr ? as_addition(*nest, *plain) : std::nullopt;
    if (!addition) return;

    const auto [added, sum] = *addition;
    const DType dtype = plain->instruction.dtype;
    const int bias = buffers_[added].dtype == dtype ? added : unwidened(added, reader);
    // A call cannot be guarded, as the update of an input must be.
    if (buffers_[bias].dtype != dtype || buffers_[sum].kind == Buffer::Kind::kInput || sum == bias ||
        std::ranges::any_of(plain->operands, [&](int operand) { return changes(operand, place, reader); }) ||
        !has_library_(std::get<Dot>(plain->instruction.detail), dtype)) {
      return;
    }
    Call call = *plain;
    drop_writer(std::exchange(call.result, sum));
    if (bias != added && is_read_once(added) &&
        std::get<LoopNest>(steps_[writes_[added].front()]).accesses.size() == 2) {
      drop_writer(added);
    }
    call.instruction.fn = Fn::kAdd;
    call.operands.push_back(bias);
    steps_[reader] = std::move(call);
  }

  std::vector<Buffer>& buffers_;
  std::vector<Schedule::Step>& steps_;
  absl::FunctionRef<bool(const Dot&, DType)> has_library_;
  std::vector<std::vector<size_t>> uses_;    // For each buffer, the step of every access before any folding.
  std::vector<std::vector<size_t>> writes_;  // Likewise.
  std::vector<bool> is_dropped_;
};

}  // namespace

void fold_biases(Schedule& schedule, absl::FunctionRef<bool(const Dot&, DType)> has_library) {
  Folder(schedule, has_library).run();
}

}  // namespace tensormill::ir
