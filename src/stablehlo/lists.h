// TensorLists and TensorArrays of a fixed length, as one array with a row for each element.
#pragma once

#include <optional>
#include <span>

#include "graph/op_contexts.h"

namespace tensormill::stablehlo {

struct List {
  DType dtype;
  int64_t size;
};

// What an output holds while a step is traced. The handle of a variable holds the variable's value. A TensorArray's
// flow holds its list, and its handle nothing.
struct Contents {
  ir::Value value;  // Of a list: its rows, or none while nothing tells their shape.
  std::optional<List> list;
};

inline bool is_tensor(const Contents& contents) { return contents.value && !contents.list; }

// The elements of an input that must be known before the step runs. Throws if it is not.
Tensor known_value(const ir::Value& value);

// The outputs of an op on lists, or nothing for any other op.
std::optional<std::vector<Contents>> trace_list_op(const Node& node, ir::Builder& builder,
                                                   std::span<const Contents> inputs);

}  // namespace tensormill::stablehlo
