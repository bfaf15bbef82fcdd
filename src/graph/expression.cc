#include "graph/expression.h"

#include <algorithm>
#include <cmath>

#include "graph/scope.h"

namespace tensormill {
namespace {

Node& create_beside_inputs(std::string_view op, std::vector<Output> inputs, Attrs attrs) {
  if (inputs.empty() || !inputs.front()) throw internal_error("{} has no input to tell its graph", op);
  Graph& graph = inputs.front().graph();
  return create_node(graph, op, std::move(inputs), std::move(attrs));
}

// Refuses a number that an integer dtype would change, such as 0.5, or that may have lost digits as a double.
Output term_beside(Output other, const Term& term) {
  if (term.output) return term.output;
  const DType dtype = other.dtype();
  if (kNumberTypes.contains(dtype) && !kIntegerTypes.contains(dtype)) return scalar_like(other, term.number);
  const bool is_exact = std::abs(term.number) < 0x1p53 && std::trunc(term.number) == term.number;
  if (!kIntegerTypes.contains(dtype) || !is_exact || (term.number < 0 && kUnsignedTypes.contains(dtype))) {
    throw DTypeError(fmt::format("The number {} cannot take the dtype of '{}', which is {}", term.number, other.name(),
                                 to_string(dtype)));
  }
  return int_scalar(other.graph(), static_cast<int64_t>(term.number), dtype);
}

}  // namespace

Output apply(std::string_view op, std::vector<Output> inputs, Attrs attrs) {
  return create_beside_inputs(op, std::move(inputs), std::move(attrs)).output(0);
}

std::vector<Output> apply_all(std::string_view op, std::vector<Output> inputs, Attrs attrs) {
  return create_beside_inputs(op, std::move(inputs), std::move(attrs)).outputs();
}

Output constant(Graph& graph, Tensor value) {
  const DType dtype = value.dtype();
  return create_node(graph, "Const", {}, {{"value", std::move(value)}, {"dtype", dtype}}).output(0);
}

Output scalar_like(Output like, double value) {
  return constant(like.graph(), Tensor::filled(like.dtype(), {}, value));
}

Output int_scalar(Graph& graph, int64_t value, DType dtype) {
  return constant(graph, Tensor::of_integers(dtype, {value}).reshaped({}));
}

Output int_vector(Graph& graph, const Dims& values, DType dtype) {
  return constant(graph, Tensor::of_integers(dtype, values));
}

Output shape_of(Output x, DType dtype) {
  // A constant where possible, so that a loop need not keep x for a gradient that only measures it.
  const Dims& dims = x.shape().dims();
  const bool is_constant = x.shape().is_known() && std::ranges::all_of(dims, [](int64_t n) { return n <= INT32_MAX; });
  if (!is_constant) return apply("Shape", {x}, {{"out_type", dtype}});
  const Attrs attrs{{"value", Tensor::of_integers(dtype, dims)}, {"dtype", dtype}};
  return create_node(x.graph(), "Const", {}, attrs, "Shape").output(0);
}

Output zeros_like(Output x) { return apply("ZerosLike", {x}); }
Output cast(Output x, DType dtype) { return x.dtype() == dtype ? x : apply("Cast", {x}, {{"DstT", dtype}}); }
Output reshape(Output x, Output shape) { return apply("Reshape", {x, shape}); }

Output apply_binary(std::string_view op, Term x, Term y) {
  if (!x.output && !y.output) throw internal_error("Both inputs of {} are missing", op);
  return apply(op, {term_beside(y.output, x), term_beside(x.output, y)});
}

}  // namespace tensormill
