#pragma once

#include "compiler/schedule.h"

namespace tensormill::ir {

// Cuts each large loop nest into parts that never store to the same place. Where they would reduce into one, each gets
// a partial result, and a later nest combines those in order: so the bits do not depend on timing.
Schedule split_among_threads(Schedule schedule, int threads);

// The range of the split loop that one part runs.
struct LoopRange {
  int64_t begin;
  int64_t end;
};
LoopRange range_of_part(const LoopNest& nest, int part);

// Statements times iterations.
double work_of(const LoopNest& nest);

}  // namespace tensormill::ir
