// Slices whose place depends on data, such as x[i:i + 4] in a loop. A known input is bound as a constant, so each place
// would cost a binding of the whole region. These ops have two ways round that, and their place is always input 1.
#pragma once

#include "graph/graph.h"

namespace tensormill {

// In place of a type of device: the holding kernel that an op has for this case alone.
inline constexpr const char* kMovingSliceKernel = "CPU, at a place that moves";

// Whether a node's subscript has only single indices and whole axes, as in x[:, i]. Then its begin and end, inputs 1
// and 2, decide no shape, and its lowering can take them as they come.
bool has_only_indices(const Node& node);

}  // namespace tensormill
