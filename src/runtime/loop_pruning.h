// Which variables of each loop a step needs. As in TensorFlow, the others are not computed, and what only they read
// need not be fed. So a loop keeps nothing for its gradient in a step that does not take it.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "runtime/session.h"

namespace tensormill {

// Each is known by its output of the While node. Nested loops are included.
using LoopVariables = absl::flat_hash_set<Output>;

LoopVariables needed_loop_variables(const Signature& signature);

// All that the step then runs, inside its loops and outside, in any order.
std::vector<Node*> needed_nodes(const Signature& signature);

}  // namespace tensormill
