#include "compiler/threading.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace tensormill::ir {
namespace {

// More parts than threads let a thread that falls behind be helped. Parts this large make that free.
constexpr double kAmpleWorkOfPart = 2'000'000;
constexpr int kMostPartsForEachThread = 8;

// What one thread alone would spend on fetching an element from another core.
constexpr double kWorkOfForeignElement = 10;

// Parts of the innermost loop, and partial results, come in multiples of this: whole vectors and whole cache lines.
constexpr int64_t kGrain = 64;

int64_t grain_of(const LoopNest& nest, int axis) { return axis + 1 == nest.kernel.rank ? kGrain : 1; }

class Splitter {
 public:
  Splitter(Schedule& schedule, int threads) : schedule_(schedule), threads_(threads) {}

  void append(LoopNest nest) {
    std::vector<LoopNest> combinations;
    if (choose_split(nest)) {
      for (Access& access : nest.accesses) {
        if (sharing_of(schedule_, nest, access, nest.split_axis, threads_) == Sharing::kNone) continue;
        Partials partials = add_partials(schedule_, access.buffer, nest.statement_of(access).fn, nest.parts);
        access.buffer = partials.buffer;
        access.part_stride = partials.pitch;
        combinations.push_back(std::move(partials.combination));
      }
    }
    schedule_.steps.emplace_back(std::move(nest));
    for (LoopNest& combination : combinations) schedule_.steps.emplace_back(std::move(combination));
  }

  void append(Schedule::Step step) {
    const auto* call = std::get_if<Call>(&step);
    if (call != nullptr && work_of(step) > 2 * kLeastWorkOfPart) spread_.insert(call->result);
    schedule_.steps.push_back(std::move(step));
  }

 private:
  // Those that a nest touches of products' results, which lie in several cores' caches.
  double spread_elements(const LoopNest& nest) const {
    int64_t count = 0;
    for (const Access& access : nest.accesses) {
      if (!spread_.contains(access.buffer)) continue;
      count += std::min(schedule_.buffers[access.buffer].size, element_count(nest.extents));
    }
    return static_cast<double>(count);
  }

  // The outermost loop that is safe and divides fairly, since its parts are the most compact in memory.
  bool choose_split(LoopNest& nest) const {
    const double work = work_of(nest) + kWorkOfForeignElement * spread_elements(nest);
    const int threads = static_cast<int>(std::min<double>(threads_, work / kLeastWorkOfPart));
    for (int axis = 0; threads > 1 && axis < nest.kernel.rank; ++axis) {
      const int64_t grains = nest.extents[axis] / grain_of(nest, axis);
      if (grains == 0 || (grains % threads != 0 && grains < 4 * int64_t{threads})) continue;
      Sharing worst = Sharing::kNone;
      for (const Access& access : nest.accesses)
        worst = std::max(worst, sharing_of(schedule_, nest, access, axis, threads_));
      if (worst == Sharing::kUnsafe) continue;

      const double ample = std::min(work / kAmpleWorkOfPart, static_cast<double>(grains) / 4) / threads;
      const int each =
          worst == Sharing::kNone ? static_cast<int>(std::clamp<double>(ample, 1, kMostPartsForEachThread)) : 1;
      nest.split_axis = axis;
      nest.parts = threads * each;
      return true;
    }
    return false;
  }

  Schedule& schedule_;
  int threads_;
  absl::flat_hash_set<int> spread_;
};

}  // namespace

Schedule split_among_threads(Schedule schedule, int threads) {
  Splitter splitter(schedule, threads);
  for (Schedule::Step& step : std::exchange(schedule.steps, {})) {
    if (auto* nest = std::get_if<LoopNest>(&step)) {
      splitter.append(std::move(*nest));
    } else {
      splitter.append(std::move(step));
    }
  }
  return schedule;
}

LoopRange range_of_part(const LoopNest& nest, int part) {
  const int64_t extent = nest.extents[nest.split_axis];
  const int64_t grain = grain_of(nest, nest.split_axis);
  const auto boundary = [&](int i) { return i == nest.parts ? extent : extent / grain * i / nest.parts * grain; };
  return {boundary(part), boundary(part + 1)};
}

Sharing sharing_of(const Schedule& schedule, const LoopNest& nest, const Access& access, int axis, int threads) {
  const Statement& statement = nest.statement_of(access);
  if (statement.kind != Statement::Kind::kStore || access.is_injective) return Sharing::kNone;
  Layout distinct{nest.extents, access.strides};
  for (int i = 0; i < distinct.rank(); ++i) {
    if (i != axis && distinct.strides[i] == 0) distinct.extents[i] = 1;
  }
  if (statement.offset == Statement::kNone && distinct.is_injective()) return Sharing::kNone;
  const bool is_small = schedule.buffers[access.buffer].size <= element_count(nest.extents) / (4 * int64_t{threads});
  return statement.fn != Fn::kCopy && is_small ? Sharing::kThroughPartials : Sharing::kUnsafe;
}

Partials add_partials(Schedule& schedule, int target, Fn fn, int parts) {
  const Buffer whole = schedule.buffers[target];
  const int64_t pitch = (whole.size + kGrain - 1) / kGrain * kGrain;
  const int partials = schedule.add({.dtype = whole.dtype, .size = parts * pitch, .origin = whole.origin});
  schedule.steps.emplace_back(clearing(schedule, partials, fn));
  return {partials, pitch, combining(whole, fn, {parts, whole.size}, {partials, 0, {pitch, 1}}, {target, 0, {0, 1}})};
}

LoopNest clearing(Schedule& schedule, int buffer, Fn fn) {
  const Buffer target = schedule.buffers[buffer];
  const int identity = schedule.add(
      {.kind = Buffer::Kind::kConstant, .dtype = target.dtype, .size = 1, .constant = identity_of(fn, target.dtype)});
  return combining(target, Fn::kCopy, {1, target.size}, {identity, 0, {0, 0}}, {buffer, 0, {0, 1}});
}

LoopNest combining(const Buffer& like, Fn fn, Dims extents, Access from, Access to) {
  LoopNest nest{.kernel = {.rank = 2}, .extents = std::move(extents), .origin = like.origin};
  const int16_t value = nest.append({.kind = Statement::Kind::kLoad, .dtype = like.dtype}, std::move(from));
  nest.append({.kind = Statement::Kind::kStore,
               .dtype = like.dtype,
               .fn = fn,
               .operands = {value, Statement::kNone, Statement::kNone}},
              std::move(to));
  return nest;
}

}  // namespace tensormill::ir
