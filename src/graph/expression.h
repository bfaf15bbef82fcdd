// Shorthand for building graphs in C++, so that gradients read as their mathematics.
#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

#include "graph/graph.h"

namespace tensormill {

// The first output, or all the outputs, of a new node. There must be an input, to tell the graph.
Output apply(std::string_view op, std::vector<Output> inputs, Attrs attrs = {});
std::vector<Output> apply_all(std::string_view op, std::vector<Output> inputs, Attrs attrs = {});

Output constant(Graph& graph, Tensor value);
Output scalar_like(Output like, double value);  // A scalar of the same dtype.
Output int_scalar(Graph& graph, int64_t value, DType dtype = DType::kInt32);
Output int_vector(Graph& graph, const Dims& values, DType dtype = DType::kInt32);

Output shape_of(Output x, DType dtype = DType::kInt32);
Output zeros_like(Output x);
Output cast(Output x, DType dtype);
Output reshape(Output x, Output shape);

// An Output, or a number that takes the dtype of the Output beside it.
struct Term {
  Term(Output output) : output(output) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Term(T number) : number(static_cast<double>(number)) {}

  Output output;
  double number = 0;
};

Output apply_binary(std::string_view op, Term x, Term y);

inline Output operator-(Output x) { return apply("Neg", {x}); }
inline Output operator+(Term x, Term y) { return apply_binary("AddV2", x, y); }
inline Output operator-(Term x, Term y) { return apply_binary("Sub", x, y); }
inline Output operator*(Term x, Term y) { return apply_binary("Mul", x, y); }
inline Output operator/(Term x, Term y) { return apply_binary("RealDiv", x, y); }

}  // namespace tensormill
