#include "graph/gradient_products.h"

#include <algorithm>
#include <cstdint>

#include "graph/expression.h"
#include "graph/scope.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

// Stands for the size of a batch that the graph does not tell.
constexpr int64_t kUsualRows = 32;

}  // namespace

bool is_shallow_product(Output term) {
  const Node& node = *term.node;
  if (node.type() != "MatMul" || !node.attr<bool>("transpose_a") || node.attr<bool>("transpose_b")) return false;
  const Scope& scope = term.graph().scope();
  if (node.context() != scope.context || node.control_inputs() != scope.control_inputs) return false;
  // What a node reads from a variable depends on its other inputs.
  if (variable_behind(node.input(0)) != nullptr || variable_behind(node.input(1)) != nullptr) return false;
  const Shape& shape = term.shape();
  const int64_t rows = std::max(node.input(0).shape()[0], node.input(1).shape()[0]);
  return shape.size() > 0 && shape.size() / (shape[0] + shape[1]) > (rows == kUnknown ? kUsualRows : rows);
}

Output joined_product(Output lefts, Output rights) { return apply("MatMul", {lefts, rights}, {{"transpose_a", true}}); }

}  // namespace tensormill
