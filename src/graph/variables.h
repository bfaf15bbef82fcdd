// Which variable a reference or a handle stands for, as far as the graph tells. Any thread may ask.
#pragma once

#include "graph/graph.h"

namespace tensormill {

// The node of the variable that a tensor is an alias or a handle of. Null if there is none, or more than one.
Node* variable_behind(Output value);

// If `value` is the handle of a variable from outside `context`, the variable's own handle. Otherwise none.
Output handle_outside(const FlowContext& context, Output value);

// The dtype and static shape of a tensor; or, for a `resource`, those of its variable. If that is not known they are
// kInvalid and an unknown shape.
DType value_dtype(Output x);
Shape value_shape(Output x);

// The same shape, as a tensor.
Output value_shape_of(Output x, DType dtype = DType::kInt32);

// Whether a node may change the variables that it takes.
bool writes_variables(const Node& node);

}  // namespace tensormill
