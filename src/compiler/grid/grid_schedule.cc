#include "compiler/grid/grid_schedule.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bitset>
#include <ranges>

#include "base/memory.h"
#include "compiler/grid/biases.h"

namespace tensormill::ir {
namespace {

using Step = GridSchedule::Step;

// Buffers that share memory order their steps. Small steps gain from running side by side, so their buffers have
// memory of their own, up to a total.
constexpr size_t kLargestUnsharedBuffer = 4 << 20;
constexpr size_t kMostUnsharedBytes = 256 << 20;

constexpr int64_t kLargestEarlyRoot = 1 << 20;

// Orders that reach further back than this many steps are kept, implied or not.
constexpr int kHorizon = 512;

void make_set(std::vector<int>& numbers) {
  std::erase(numbers, Access::kNoBuffer);
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

void append(std::vector<int>& to, const std::vector<int>& more) { to.insert(to.end(), more.begin(), more.end()); }

// Fusion leaves a small nest that needs no other, such as a learning rate's, beside its consumer. At the front, it does
// not come between that consumer and the launch that it could join.
void start_roots_early(Schedule& schedule) {
  std::vector<bool> is_read(schedule.buffers.size());
  std::vector<bool> is_written(schedule.buffers.size());
  std::vector<Schedule::Step> others;
  for (Schedule::Step& step : std::exchange(schedule.steps, {})) {
    const auto* nest = std::get_if<LoopNest>(&step);
    bool is_root =
        nest != nullptr && nest->guard == Access::kNoBuffer && element_count(nest->extents) <= kLargestEarlyRoot;
    std::vector<std::pair<int, bool>> touched;
    if (nest != nullptr) {
      for (const Access& access : nest->accesses) {
        if (access.buffer != Access::kNoBuffer)
          touched.emplace_back(access.buffer, nest->statement_of(access).kind == Statement::Kind::kStore);
      }
    } else {
      for (const int operand : std::get<Call>(step).operands) touched.emplace_back(operand, false);
      touched.emplace_back(std::get<Call>(step).result, true);
    }
    for (const auto& [buffer, writes] : touched) is_root &= !is_written[buffer] && !(writes && is_read[buffer]);
    if (!is_root) {
      for (const auto& [buffer, writes] : touched) (writes ? is_written : is_read)[buffer] = true;
    }
    (is_root ? schedule.steps : others).push_back(std::move(step));
  }
  std::ranges::move(others, std::back_inserter(schedule.steps));
}

class GridScheduler {
 public:
  GridScheduler(Schedule schedule, int multiprocessors)
      : schedule_(std::move(schedule)), multiprocessors_(multiprocessors) {}

  GridSchedule run() && {
    const double work = work_of(schedule_);
    drop_fills(schedule_);
    start_roots_early(schedule_);
    for (Schedule::Step& step : std::exchange(schedule_.steps, {})) {
      if (const auto* nest = std::get_if<LoopNest>(&step)) {
        for (Sweep& sweep : sweeps_of(*nest, schedule_, multiprocessors_)) add(std::move(sweep));
      } else {
        add(std::get<Call>(std::move(step)));
      }
    }
    ArenaPlan arena = lay_out_arena();
    drop_implied_orders();
    return {std::move(schedule_.buffers), std::move(steps_), std::move(arena), work};
  }

 private:
  // The steps that used a buffer last.
  struct History {
    int writer = -1;
    std::vector<int> readers;  // Since then.
  };

  std::vector<int> predecessors(const std::vector<int>& reads, const std::vector<int>& writes) {
    histories_.resize(schedule_.buffers.size());
    std::vector<int> after;
    for (const int buffer : reads) after.push_back(histories_[buffer].writer);
    for (const int buffer : writes) {
      after.push_back(histories_[buffer].writer);
      append(after, histories_[buffer].readers);
    }
    make_set(after);
    return after;
  }

  void note(int index, const std::vector<int>& after, const std::vector<int>& reads, const std::vector<int>& writes) {
    for (const int buffer : reads) histories_[buffer].readers.push_back(index);
    for (const int buffer : writes) histories_[buffer] = {index};
    Step& step = steps_[index];
    append(step.after, after);
    append(step.reads, reads);
    append(step.writes, writes);
    std::erase(step.after, index);
    for (std::vector<int>* numbers : {&step.after, &step.reads, &step.writes}) make_set(*numbers);
  }

  void add(Call call) {
    std::vector<int> reads = call.operands;
    reads.resize(input_count(call));
    std::vector writes{call.result};
    if (call.operands.size() > reads.size()) writes.push_back(call.operands.back());
    const int origin = call.instruction.origin;
    steps_.push_back({.work = std::move(call), .origin = origin});
    note(static_cast<int>(steps_.size() - 1), predecessors(reads, writes), reads, writes);
  }

  // A sweep joins the last launch that it must follow, or else one that follows just the same steps.
  void add(Sweep sweep) {
    std::vector reads{sweep.nest.guard};
    std::vector<int> writes;
    for (size_t i = 0; i < sweep.modes.size(); ++i) {
      const Access& access = sweep.nest.accesses[i];
      if (sweep.modes[i] == AccessMode::kImmediate) continue;
      (sweep.nest.statement_of(access).kind == Statement::Kind::kStore ? writes : reads).push_back(access.buffer);
    }
    make_set(reads);
    const std::vector<int> after = predecessors(reads, writes);
    int& sibling = siblings_.try_emplace(after, -1).first->second;
    const int origin = sweep.nest.origin;
    for (const int index : {after.empty() ? -1 : after.back(), sibling}) {
      auto* convoy = index >= 0 ? std::get_if<Convoy>(&steps_[index].work) : nullptr;
      if (convoy == nullptr || !convoy->admit(sweep, multiprocessors_)) continue;
      steps_[index].origin = origin;
      return note(index, after, reads, writes);
    }
    sibling = static_cast<int>(steps_.size());
    steps_.push_back({.work = Convoy(std::move(sweep)), .origin = origin});
    note(sibling, after, reads, writes);
  }

  // Also has the first step of each buffer follow the last ones that used its memory before.
  ArenaPlan lay_out_arena() {
    const std::vector<Buffer>& buffers = schedule_.buffers;
    std::vector<int> unshared;
    std::vector<std::pair<int, int>> shared;  // With the first step of each.
    std::vector<BufferList> touched(steps_.size());
    std::vector<bool> is_seen(buffers.size());
    std::vector<bool> is_shared(buffers.size());
    size_t unshared_bytes = 0;
    for (int step = 0; step < std::ssize(steps_); ++step) {
      std::vector<int> used = steps_[step].reads;
      append(used, steps_[step].writes);
      make_set(used);
      for (const int id : used) {
        if (buffers[id].kind != Buffer::Kind::kTemporary) continue;
        if (!is_seen[id]) {
          const size_t bytes = buffers[id].bytes();
          is_seen[id] = true;
          is_shared[id] = bytes > kLargestUnsharedBuffer || (unshared_bytes += bytes) > kMostUnsharedBytes;
          is_shared[id] ? shared.push_back({id, step}) : unshared.push_back(id);
        }
        if (is_shared[id]) touched[step].push_back(id);
      }
    }

    ArenaPlan plan = plan_memory(buffers, touched, kGridAlignment, [](size_t, int, int) { return false; });
    for (const int id : unshared) {
      plan.offsets[id] = std::exchange(plan.bytes, plan.bytes + align_up(buffers[id].bytes(), kGridAlignment));
    }
    for (size_t i = 0; i < shared.size(); ++i) {
      const auto [id, first] = shared[i];
      for (const auto& [old, old_first] : std::span(shared).first(i)) {
        if (plan.offsets[old] >= plan.offsets[id] + buffers[id].bytes() ||
            plan.offsets[id] >= plan.offsets[old] + buffers[old].bytes()) {
          continue;
        }
        steps_[first].after.push_back(histories_[old].writer);
        append(steps_[first].after, histories_[old].readers);
      }
      make_set(steps_[first].after);
    }
    return plan;
  }

  void drop_implied_orders() {
    // Bit d stands for the step that is d before.
    std::vector<std::bitset<kHorizon + 1>> ancestors(steps_.size());
    for (int index = 0; index < std::ssize(steps_); ++index) {
      std::vector<int> kept;
      for (const int earlier : std::views::reverse(steps_[index].after)) {
        const int distance = index - earlier;
        if (distance <= kHorizon && ancestors[index][distance]) continue;
        kept.insert(kept.begin(), earlier);
        if (distance <= kHorizon) (ancestors[index] |= ancestors[earlier] << distance).set(distance);
      }
      steps_[index].after = std::move(kept);
    }
  }

  Schedule schedule_;
  int multiprocessors_;
  std::vector<Step> steps_;
  std::vector<History> histories_;                       // For each buffer.
  absl::flat_hash_map<std::vector<int>, int> siblings_;  // The latest launch that began after just these steps.
};

}  // namespace

GridSchedule schedule_on_grid(Schedule schedule, int multiprocessors) {
  return GridScheduler(std::move(schedule), multiprocessors).run();
}

std::string to_string(const GridSchedule& schedule) {
  std::string text;
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    const Step& step = schedule.steps[i];
    const auto* convoy = std::get_if<Convoy>(&step.work);
    text += fmt::format("{} after {}: {}", i, step.after,
                        convoy != nullptr ? "launch\n" + to_string(*convoy) : to_string(std::get<Call>(step.work)));
  }
  return text;
}

}  // namespace tensormill::ir
