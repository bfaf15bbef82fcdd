// Searching among ordered elements, in a lowering.
#pragma once

#include <bit>

#include "compiler/value.h"

namespace tensormill::ops {

// For each element of `dims`, how many of the indices below `length` pass a test that only the first few do, as int64.
// Every search runs at once, settling one bit of its answer in each round.
inline ir::Value count_leading(ir::Builder& builder, const Dims& dims, int64_t length, const auto& passes) {
  ir::Value passed = full(builder, DType::kInt64, dims, 0);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const ir::Value next = minimum(passed + step, length);
    passed = select(passes(next - 1), next, passed);
  }
  return passed;
}

// For each of the values, how many elements of `sorted` are below it, or equal too. `sorted` is a vector, or a matrix
// with a row for each row of the values.
inline ir::Value count_passed(const ir::Value& sorted, const ir::Value& values, bool passes_equals) {
  ir::Layout rows{values.dims(), Dims(values.rank(), 0)};
  if (sorted.rank() == 2) rows.strides[0] = sorted.dim(-1);
  return count_leading(values.builder(), values.dims(), sorted.dim(-1), [&](const ir::Value& index) {
    const ir::Value last = read(sorted, rows, index);
    return passes_equals ? ~(values < last) : last < values;
  });
}

}  // namespace tensormill::ops
