// Replacing rows whose indices are known to differ. Any order will do then, so threads may share the rows, and one loop
// may read a row, compute, and write it back.
#pragma once

#include "compiler/value.h"

namespace tensormill::ir {

// As scatter() with Fn::kCopy. The step must fail a check if an index comes twice.
Value replace_distinct_rows(const Value& base, const Value& indices, const Value& rows);

}  // namespace tensormill::ir
