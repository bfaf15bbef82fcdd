// A ragged tensor is flat values and, for each ragged axis, a vector of splits: where each row starts among the rows of
// the next axis, and then where the last ends.
#pragma once

#include <algorithm>

#include "base/error.h"
#include "base/tensor.h"

namespace tensormill::ops {

// The elements of a vector of splits. Throws unless they rise from zero to `count`.
inline Dims checked_splits(const Tensor& tensor, int64_t count) {
  Dims splits = tensor.integers();
  if (splits.empty() || splits.front() != 0 || splits.back() != count || !std::ranges::is_sorted(splits)) {
    throw invalid_argument("The row splits {} must rise from 0 to {}", to_string(tensor), count);
  }
  return splits;
}

// The shape of the splits of `rows` rows, and the rows that splits of that shape have. Either may be unknown.
inline Shape splits_shape(int64_t rows) { return {rows == kUnknown ? kUnknown : rows + 1}; }

inline int64_t row_count(const Shape& splits) {
  const int64_t size = splits.with_rank(1)[0];
  if (size == 0) throw invalid_argument("Row splits cannot be empty");
  return size == kUnknown ? kUnknown : size - 1;
}

}  // namespace tensormill::ops
