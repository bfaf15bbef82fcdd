#pragma once

#include "compiler/schedule.h"

namespace tensormill::ir {

// A loop over many short rows, such as pixels of three channels, spends its time starting rows and on partial vectors.
// Where only a vector for each column keeps the rows apart, this repeats that vector and takes several rows as one.
Schedule widen_narrow_rows(Schedule schedule);

}  // namespace tensormill::ir
