#include "compiler/grid/reports.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "compiler/threading.h"

namespace tensormill::ir {
namespace {

using Kind = Statement::Kind;

// Beyond this, the copy engine is quicker than a kernel's stores.
constexpr size_t kMostReportedBytes = 64 << 10;

class Reporter {
 public:
  explicit Reporter(Schedule& schedule) : schedule_(schedule) {}

  Report run(std::span<const int> host_outputs) && {
    bool has_updated = false;
    for (Schedule::Step& step : std::exchange(schedule_.steps, {})) {
      has_updated |= updates_an_input(schedule_, step);
      if (auto* nest = std::get_if<LoopNest>(&step)) {
        if (has_updated) nest->guard = guard_;
      } else if (std::get<Call>(step).instruction.opcode == Opcode::kCheck) {
        step = report_check(std::get<Call>(step));
      }
      schedule_.steps.push_back(std::move(step));
    }
    const int count = static_cast<int>(schedule_.buffers.size());
    for (int id = 0; id < count; ++id) {
      const Buffer& buffer = schedule_.buffers[id];
      if (buffer.kind == Buffer::Kind::kOutput && std::ranges::count(host_outputs, buffer.index) > 0 &&
          buffer.size > 0 && report_.bytes + buffer.bytes() <= kMostReportedBytes) {
        report_output(id);
      }
    }
    return std::move(report_);
  }

 private:
  // Gives the new entry's buffer.
  int add_entry(DType dtype, int64_t size) {
    const int buffer = schedule_.add({.kind = Buffer::Kind::kOutput, .dtype = dtype, .size = size, .index = -1});
    report_.entries.push_back({buffer, report_.bytes, dtype});
    report_.bytes += align_up(schedule_.buffers[buffer].bytes());
    return buffer;
  }

  LoopNest report_check(const Call& call) {
    const int origin = call.instruction.origin;
    Report::Check& check =
        report_.checks.emplace_back(Report::Check{std::get<Complaint>(call.instruction.detail), origin});
    LoopNest nest{.kernel = {.rank = 1}, .extents = {1}, .origin = origin};
    const auto store = [&](int16_t value, Fn fn, int buffer) {
      const DType dtype = nest.kernel.body[value].dtype;
      nest.append(
          {.kind = Kind::kStore, .dtype = dtype, .fn = fn, .operands = {value, Statement::kNone, Statement::kNone}},
          {buffer, 0, {0}});
    };
    for (const int operand : call.operands) {
      nest.append({.kind = Kind::kLoad, .dtype = schedule_.buffers[operand].dtype}, {operand, 0, {0}});
    }
    for (size_t i = 0; i < call.operands.size(); ++i) {
      check.entries.push_back(static_cast<int>(report_.entries.size()));
      store(static_cast<int16_t>(i), Fn::kCopy, add_entry(nest.kernel.body[i].dtype, 1));
    }
    const bool is_first = guard_ == Access::kNoBuffer;
    if (is_first) guard_ = schedule_.add({.dtype = DType::kBool, .size = 1, .origin = origin});
    store(0, is_first ? Fn::kCopy : Fn::kOr, guard_);
    return nest;
  }

  void report_output(int id) {
    schedule_.buffers[id].kind = Buffer::Kind::kTemporary;
    const Buffer output = schedule_.buffers[id];
    report_.outputs.push_back({output.index, static_cast<int>(report_.entries.size())});
    const int entry = add_entry(output.dtype, output.size);
    schedule_.steps.emplace_back(combining(output, Fn::kCopy, {1, output.size}, {id, 0, {0, 1}}, {entry, 0, {0, 1}}));
  }

  Schedule& schedule_;
  Report report_;
  int guard_ = Access::kNoBuffer;  // Whether any check has failed.
};

}  // namespace

Report add_reports(Schedule& schedule, std::span<const int> host_outputs) {
  return Reporter(schedule).run(host_outputs);
}

}  // namespace tensormill::ir
