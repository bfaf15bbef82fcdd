// Functions that a kernel calls, such as the one that a dataset maps. The graph owns them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tensormill {

struct Closure {
  const Function* function;
  std::vector<Output> captured;  // Outer tensors, whose values are its last arguments.
};

using FunctionBody = std::function<std::vector<Output>(const std::vector<Output>& arguments)>;

// Calls `body` once, to add the function's nodes. A call runs all the stateful ones, needed or not. The function shares
// the variables that it refers to, and captures any other outer tensor by value.
Closure build_function(Graph& graph, const std::string& name, std::span<const DType> dtypes,
                       std::span<const Shape> shapes, const FunctionBody& body);

// A function of no arguments that computes `value` with copies of its ancestors. Throws if `may_copy` refuses one.
const Function& copy_as_function(Output value, const std::string& name,
                                 const std::function<bool(const Node&)>& may_copy);

}  // namespace tensormill
