// A signature may feed an Identity in the middle of a graph, whose shape is only what was inferred from the nodes that
// the feed cuts off. TensorFlow Serving holds no request to that, and its own tutorial feeds a vector to a matrix.
#pragma once

#include "models/meta_graph.h"

namespace tensormill::serving {

// A MetaGraph that computes the same, in which such inputs may have any shape.
MetaGraph with_free_inner_inputs(const MetaGraph& meta_graph);

}  // namespace tensormill::serving
