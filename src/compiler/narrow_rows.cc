#include "compiler/narrow_rows.h"

#include <algorithm>
#include <utility>

#include "compiler/threading.h"

namespace tensormill::ir {
namespace {

constexpr int64_t kWidestNarrowRow = 48;
constexpr int64_t kWidestRow = 256;  // Every repeated vector must stay in the first-level cache.
constexpr int64_t kLeastRows = 512;  // Fewer do not repay the loops that repeat the vectors.
constexpr int64_t kWidestVector = 16;

// Whether an access runs on from the end of one row into the next.
bool runs_on(const LoopNest& nest, const Access& access) {
  return access.strides.end()[-2] == access.strides.back() * nest.extents.back();
}

// Whether it reads, or combines its values into, one vector in every row.
bool is_per_column(const LoopNest& nest, const Access& access) {
  const Statement& statement = nest.statement_of(access);
  return (statement.kind == Statement::Kind::kLoad || statement.fn != Fn::kCopy) &&
         statement.offset == Statement::kNone && access.strides.back() == 1 &&
         std::ranges::count(access.strides, 0) == nest.kernel.rank - 1;
}

// The most rows that can be taken as one, in whole vectors if possible.
int64_t rows_to_join(const LoopNest& nest) {
  const int64_t rows = nest.extents.end()[-2];
  const int64_t width = nest.extents.back();
  const auto can_join = [&](const Access& access) { return runs_on(nest, access) || is_per_column(nest, access); };
  if (width > kWidestNarrowRow || element_count(nest.extents) < kLeastRows * width ||
      !std::ranges::all_of(nest.accesses, can_join)) {
    return 1;
  }
  int64_t best = 1;
  for (int64_t count = kWidestRow / width; count > 1; --count) {
    if (rows % count != 0) continue;
    if (count * width % kWidestVector == 0 && 2 * count >= best) return count;
    best = std::max(best, count);
  }
  return best;
}

void append_widened(Schedule& schedule, LoopNest nest, int64_t count) {
  const int64_t width = nest.extents.back();
  std::vector<LoopNest> folds;
  for (Access& access : nest.accesses) {
    if (runs_on(nest, access)) {
      access.strides.end()[-2] *= count;
      continue;
    }
    const Buffer vector = schedule.buffers[access.buffer];
    const int repeated = schedule.add({.dtype = vector.dtype, .size = count * width, .origin = nest.origin});
    const Access once{std::exchange(access.buffer, repeated), std::exchange(access.base, 0), {0, 1}};
    const Access each{repeated, 0, {width, 1}};
    if (const Statement& statement = nest.statement_of(access); statement.kind == Statement::Kind::kLoad) {
      schedule.steps.emplace_back(combining(schedule.buffers[repeated], Fn::kCopy, {count, width}, once, each));
    } else {
      schedule.steps.emplace_back(clearing(schedule, repeated, statement.fn));
      folds.push_back(combining(schedule.buffers[repeated], statement.fn, {count, width}, each, once));
    }
  }
  nest.extents.end()[-2] /= count;
  nest.extents.back() *= count;
  schedule.steps.emplace_back(std::move(nest));
  for (LoopNest& fold : folds) schedule.steps.emplace_back(std::move(fold));
}

}  // namespace

Schedule widen_narrow_rows(Schedule schedule) {
  for (Schedule::Step& step : std::exchange(schedule.steps, {})) {
    auto* nest = std::get_if<LoopNest>(&step);
    if (const int64_t count = nest != nullptr ? rows_to_join(*nest) : 1; count > 1) {
      append_widened(schedule, std::move(*nest), count);
    } else {
      schedule.steps.push_back(std::move(step));
    }
  }
  return schedule;
}

}  // namespace tensormill::ir
