// Rewrites the loops of a GraphDef in the form that TensorFlow 1 can differentiate.
#pragma once

namespace tensorflow {
class GraphDef;
}  // namespace tensorflow

namespace tensormill {

// Replaces each While outside functions with a frame, and an IdentityN of its name. The other nodes stay as they are,
// and their inputs may name nodes that are not there. A loop that Tensormill cannot build stays a While.
void rewrite_loops_as_frames(tensorflow::GraphDef& def);

}  // namespace tensormill
