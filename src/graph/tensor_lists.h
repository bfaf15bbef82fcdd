// Shorthand for the TensorList ops, in which a loop keeps what its gradient needs.
#pragma once

#include "graph/graph.h"

namespace tensormill {

// A partly known shape as those ops take it: -1 stands for an unknown extent, and a scalar -1 for an unknown rank.
Output element_shape(Graph& graph, const Shape& shape);

Output empty_list(Graph& graph, DType dtype, const Shape& shape);
Output push(Output list, Output element);

struct Popped {
  Output rest;
  Output element;
};
Popped pop(Output list, DType dtype, Output shape);

// The elements, joined on their first axis.
Output concatenate_list(Output list, DType dtype, const Shape& shape);

// ZerosLike and AddN are lowered, and so cannot take lists or optionals. Gives such a node the engine's op that can.
void use_op_for_variants(NodeSpec& spec);

}  // namespace tensormill
