#include "compiler/threading.h"

#include <algorithm>

namespace tensormill::ir {
namespace {

// A few microseconds: about what handing work to another core costs.
constexpr double kLeastWorkOfPart = 50'000;

// More parts than threads let a thread that falls behind be helped. Parts this large make that free.
constexpr double kAmpleWorkOfPart = 2'000'000;
constexpr int kMostPartsForEachThread = 8;

// Parts of the innermost loop, and partial results, come in multiples of this: whole vectors and whole cache lines.
constexpr int64_t kGrain = 64;

// In order of preference.
enum class Sharing : uint8_t { kNone, kThroughPartials, kUnsafe };

// What happens to a store if different threads take different ranges of one loop.
Sharing sharing_of(const Schedule& schedule, const LoopNest& nest, const Access& store, int axis, int threads) {
  const Statement& statement = nest.statement_of(store);
  Layout distinct{nest.extents, store.strides};
  for (int i = 0; i < distinct.rank(); ++i) {
    if (i != axis && distinct.strides[i] == 0) distinct.extents[i] = 1;
  }
  if (statement.offset == Statement::kNone && distinct.is_injective()) return Sharing::kNone;
  const bool is_small = schedule.buffers[store.buffer].size <= element_count(nest.extents) / (4 * int64_t{threads});
  return statement.fn != Fn::kCopy && is_small ? Sharing::kThroughPartials : Sharing::kUnsafe;
}

int64_t grain_of(const LoopNest& nest, int axis) { return axis + 1 == nest.kernel.rank ? kGrain : 1; }

// A nest that combines `rows` rows of one buffer into another.
LoopNest combine_rows(DType dtype, Fn fn, Dims extents, Access from, Access to) {
  LoopNest nest{.kernel = {.rank = 2}, .extents = std::move(extents)};
  const int16_t value = nest.append({.kind = Statement::Kind::kLoad, .dtype = dtype}, std::move(from));
  nest.append({.kind = Statement::Kind::kStore,
               .dtype = dtype,
               .fn = fn,
               .operands = {value, Statement::kNone, Statement::kNone}},
              std::move(to));
  return nest;
}

class Splitter {
 public:
  Splitter(Schedule& schedule, int threads) : schedule_(schedule), threads_(threads) {}

  void append(LoopNest nest) {
    std::vector<LoopNest> combinations;
    if (choose_split(nest)) {
      for (Access& access : nest.accesses) {
        if (sharing(nest, access, nest.split_axis) != Sharing::kNone) {
          combinations.push_back(redirect_to_partials(nest, access));
        }
      }
    }
    schedule_.steps.emplace_back(std::move(nest));
    for (LoopNest& combination : combinations) schedule_.steps.emplace_back(std::move(combination));
  }

 private:
  Sharing sharing(const LoopNest& nest, const Access& access, int axis) const {
    const bool is_store = nest.statement_of(access).kind == Statement::Kind::kStore;
    return is_store ? sharing_of(schedule_, nest, access, axis, threads_) : Sharing::kNone;
  }

  // The outermost loop that is safe and divides fairly, since its parts are the most compact in memory.
  bool choose_split(LoopNest& nest) const {
    const double work = work_of(nest);
    const int threads = static_cast<int>(std::min<double>(threads_, work / kLeastWorkOfPart));
    for (int axis = 0; threads > 1 && axis < nest.kernel.rank; ++axis) {
      const int64_t grains = nest.extents[axis] / grain_of(nest, axis);
      if (grains == 0 || (grains % threads != 0 && grains < 4 * int64_t{threads})) continue;
      Sharing worst = Sharing::kNone;
      for (const Access& access : nest.accesses) worst = std::max(worst, sharing(nest, access, axis));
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

  // Schedules the clearing of the partial results, and gives the nest that combines them.
  LoopNest redirect_to_partials(const LoopNest& nest, Access& store) {
    const Buffer target = schedule_.buffers[store.buffer];
    const Fn fn = nest.statement_of(store).fn;
    const int64_t pitch = (target.size + kGrain - 1) / kGrain * kGrain;
    const int partials = schedule_.add({.dtype = target.dtype, .size = nest.parts * pitch, .origin = target.origin});
    const int identity = schedule_.add(
        {.kind = Buffer::Kind::kConstant, .dtype = target.dtype, .size = 1, .constant = identity_of(fn, target.dtype)});
    const Dims extents{nest.parts, target.size};
    const Access rows{.buffer = partials, .strides = {pitch, 1}};
    schedule_.steps.emplace_back(combine_rows(target.dtype, Fn::kCopy, extents, {identity, 0, {0, 0}}, rows));
    store.part_stride = pitch;
    return combine_rows(target.dtype, fn, extents, rows, {std::exchange(store.buffer, partials), 0, {0, 1}});
  }

  Schedule& schedule_;
  int threads_;
};

}  // namespace

Schedule split_among_threads(Schedule schedule, int threads) {
  Splitter splitter(schedule, threads);
  for (Schedule::Step& step : std::exchange(schedule.steps, {})) {
    if (auto* nest = std::get_if<LoopNest>(&step)) {
      splitter.append(std::move(*nest));
    } else {
      schedule.steps.push_back(std::move(step));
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

double work_of(const LoopNest& nest) {
  return static_cast<double>(element_count(nest.extents)) * static_cast<double>(nest.kernel.body.size());
}

}  // namespace tensormill::ir
