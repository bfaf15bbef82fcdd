#pragma once

#include "compiler/program.h"

namespace tensormill::ir {

// Rewrites the writes that may hit a position more than once, so that any order of their elements gives the same bits.
// Afterwards copies that meet carry one value, or it does not matter which wins. Float sums are taken in integers.
// Only a product of floats still depends on the order, by its rounding. A plain reduction is left as it is.
Program order_scatters(const Program& program);

}  // namespace tensormill::ir
