// Rewrites the nodes of a GraphDef that take a variable, once a constant stands in its place.
#pragma once

#include <map>
#include <string>

#include "base/dtype.h"

namespace tensorflow {
class GraphDef;
}  // namespace tensorflow

namespace tensormill {

struct FrozenVariable {
  DType dtype;
  bool was_resource;
};

// `variables` are by the names of their nodes. Whatever passed a reference or a handle along now passes the value, also
// into branches, loops and calls, each of which gains a copy of its function.
void rewrite_frozen_uses(tensorflow::GraphDef& graph, const std::map<std::string, FrozenVariable>& variables);

}  // namespace tensormill
