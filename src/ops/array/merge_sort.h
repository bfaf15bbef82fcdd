// Sorting in a lowering, for devices with many threads. The CPU has ranking.h.
#pragma once

#include "compiler/value.h"

namespace tensormill::ops {

// The columns of the k greatest elements in each row of a real matrix, as int32, in the order that ranking.h describes.
// k is from 1 to the length of a row.
ir::Value columns_of_greatest(const ir::Value& x, int64_t k);

}  // namespace tensormill::ops
