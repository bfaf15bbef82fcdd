// How a step's work divides into rows that can be computed apart.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>

#include "compiler/schedule.h"

namespace tensormill::ir {

struct Rows {
  // What a row reaches of a buffer.
  enum class Reach : uint8_t {
    kOwnShare,     // Row i of n keeps within the i-th of n equal shares.
    kAnywhere,     // No two rows store to one place.
    kAccumulated,  // All rows combine their results in the same places.
  };

  struct Touch {
    int buffer;
    bool writes;
    Reach reach = Reach::kAnywhere;
    int64_t stride = 0;  // From one row to the next, in elements.
  };

  int64_t count = 0;            // Zero if the step does not divide.
  int64_t least = 1;            // Fewer than these at a time would be slow.
  bool needs_position = false;  // A slice of it must be told its first row, as a last operand.

  // For a nest, one for each access. For a call, one for each operand and then the result.
  absl::InlinedVector<Touch, 8> touches;
};

// For a loop nest or a call.
Rows rows_of(const Schedule& schedule, const Schedule::Step& step, int threads);

// The same step over its first `count` rows.
Schedule::Step first_rows(Schedule::Step step, int64_t count);

}  // namespace tensormill::ir
