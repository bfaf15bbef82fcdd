// Matches a node's flat inputs and its attributes against its op's signature.
#pragma once

#include <vector>

#include "graph/op_def.h"

namespace tensormill {

// Throws unless the value has the kind, and is among those, that the definition allows.
void check_attr(const AttrDef& def, const Attr& attr);

// Adds the attributes that the inputs imply and those that have defaults, and checks them all, and the inputs' dtypes.
void complete_attrs(NodeSpec& spec);

// One input or output of a node.
struct Argument {
  const ArgDef* def;
  DType dtype;
};

// The inputs or outputs of a signature with their lists flattened, given complete attributes.
absl::InlinedVector<Argument, 4> flatten(const std::vector<ArgDef>& args, const Attrs& attrs);

}  // namespace tensormill
