// Finding the greatest elements in each row of a real tensor, along its last axis. The zeros are equal, NaN is above
// everything, and the earlier of two equals ranks higher. Rows are shorter than 2^31. Any thread may call these.
#pragma once

#include "base/tensor.h"

namespace tensormill::ops {

// The places in flat x of each row's k greatest elements, greatest first. k is from 1 to the length of a row.
Dims places_of_greatest(const Tensor& x, int64_t k);

// The place in flat x of the element in each row that `rank` others are above.
Dims places_at_rank(const Tensor& x, int64_t rank);

}  // namespace tensormill::ops
