// The gradient of weights that many steps of a recurrence share is a sum of shallow products, each far larger than its
// factors. Joining the factors gives the same sum as one deep product.
#pragma once

#include "graph/graph.h"

namespace tensormill {

// Whether a term is such a product, in the thread's context: a MatMul of known shape that transposes only input 0.
bool is_shallow_product(Output term);

// The sum of such products, given all their left factors one below another, and all their right factors.
Output joined_product(Output lefts, Output rights);

}  // namespace tensormill
