// Reads the parts of a NodeDef message.
#pragma once

#include <vector>

#include "graph/op_def.h"

namespace tensorflow {
class NodeDef;
}  // namespace tensorflow

namespace tensormill {

// Its attributes, as `op` takes them. One that a later TensorFlow added is dropped if it keeps the op's old meaning,
// and is otherwise an error. `producer` is the version of its graph.
Attrs attrs_of(const tensorflow::NodeDef& node, const OpDef& op, int producer);

// The shapes of its outputs, as far as it records them.
std::vector<Shape> recorded_shapes(const tensorflow::NodeDef& node);

}  // namespace tensormill
