// Cursors that work ahead of their reader, on threads of their own.
#pragma once

#include "ops/data/dataset.h"

namespace tensormill::ops::data {

// Called from several threads at once. Giving nothing ends the sequence.
using Transform = std::function<Next(const Element&, StepWatch&)>;

// The elements and errors of `input`, in order, each after `transform` if there is one. At most `capacity` are ready or
// in the making. The threads start now, and end when the cursor does or is destroyed.
Cursor read_ahead(Cursor input, int64_t capacity, int threads = 1, Transform transform = {});

}  // namespace tensormill::ops::data
