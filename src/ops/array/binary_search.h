// Searching among ordered elements, in a lowering.
#pragma once

#include <bit>

#include "compiler/value.h"

namespace tensormill::ops {

// For each of the values, how many elements of `sorted` are below it, or equal too, as int64. `sorted` is a vector, or
// a matrix with a row for each row of the values. Every search runs at once, settling one bit of its answer in each
// round.
inline ir::Value count_passed(const ir::Value& sorted, const ir::Value& values, bool passes_equals) {
  const int64_t length = sorted.dim(-1);
  ir::Layout rows{values.dims(), Dims(values.rank(), 0)};
  if (sorted.rank() == 2) rows.strides[0] = length;
  ir::Value passed = full(values.builder(), DType::kInt64, values.dims(), 0);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const ir::Value next = minimum(passed + step, length);
    const ir::Value last = read(sorted, rows, next - 1);
    passed = select(passes_equals ? ~(values < last) : last < values, next, passed);
  }
  return passed;
}

}  // namespace tensormill::ops
