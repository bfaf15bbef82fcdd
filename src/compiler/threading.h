// Shares loop nests among threads, so that the bits of a result do not depend on timing.
#pragma once

#include "compiler/schedule.h"

namespace tensormill::ir {

// A few microseconds: about what handing work to another core costs.
inline constexpr double kLeastWorkOfPart = 50'000;

// Cuts each large loop nest into parts that never store to the same place. Where they would reduce into one, each gets
// a partial result, and a later nest combines those in order.
Schedule split_among_threads(Schedule schedule, int threads);

// The range of the split loop that one part runs.
struct LoopRange {
  int64_t begin;
  int64_t end;
};
LoopRange range_of_part(const LoopNest& nest, int part);

// What happens to an access if different threads take different ranges of one loop, in order of preference.
enum class Sharing : uint8_t { kNone, kThroughPartials, kUnsafe };
Sharing sharing_of(const Schedule& schedule, const LoopNest& nest, const Access& access, int axis, int threads);

// A copy of a buffer for each part to combine its own results in.
struct Partials {
  int buffer;
  int64_t pitch;         // From one part's copy to the next.
  LoopNest combination;  // Combines them all into the original.
};

// Also appends the step that clears them.
Partials add_partials(Schedule& schedule, int target, Fn fn, int parts);

// A nest that fills a buffer with the identity of `fn`.
LoopNest clearing(Schedule& schedule, int buffer, Fn fn);

// A nest of two loops that combines one buffer into another, both of the dtype and origin of `like`.
LoopNest combining(const Buffer& like, Fn fn, Dims extents, Access from, Access to);

}  // namespace tensormill::ir
