// The collections `cond_context` and `while_context`, by which TensorFlow knows the branch or loop that each node is
// in. It cannot differentiate either without that. Tensormill never reads them, since importing finds both from the
// nodes.
#pragma once

namespace tensorflow {
class MetaGraphDef;
}  // namespace tensorflow

namespace tensormill {

// Describes the branches and frames of the message's GraphDef, which gains a pivot for each that lacks one. Inputs may
// name nodes that are not there. Nothing is written for nodes that make no graph, such as half of a loop.
void add_flow_contexts(tensorflow::MetaGraphDef& message);

}  // namespace tensormill
