#include "graph/op_contexts.h"

#include "compiler/builder.h"
#include "graph/op_def.h"
#include "graph/static_value.h"

namespace tensormill {

Tensor Inference::value(int index) const {
  Tensor partial = value_(index);
  return is_partial_ && has_unknown_elements(partial) ? Tensor() : partial;
}

std::optional<Dims> Inference::integers(int index) const {
  const Tensor known = value(index);
  return known ? std::optional(known.integers()) : std::nullopt;
}

std::optional<std::vector<std::optional<int64_t>>> Inference::partial_integers(int index) const {
  std::vector<std::optional<int64_t>> result;
  if (const Tensor partial = value_(index)) {
    for (int64_t element : partial.integers()) {
      result.push_back(is_partial_ && element == kUnknownElement ? std::nullopt : std::optional(element));
    }
    return result;
  }
  const int64_t length = input(index).size();
  if (length == kUnknown || length > kLargestStaticValue) return std::nullopt;
  result.resize(length);
  return result;
}

Shape Inference::shape_value(int index) const {
  if (input(index).rank() > 1) throw invalid_argument("A shape must be a vector, not of rank {}", input(index).rank());
  const auto extents = partial_integers(index);
  if (!extents) return {};
  Dims dims;
  for (const std::optional<int64_t>& extent : *extents) {
    if (extent.value_or(0) < 0) throw invalid_argument("Dimension {} must be >= 0", extent.value_or(0));
    dims.push_back(extent.value_or(kUnknown));
  }
  return dims;
}

Results<Shape> Inference::infer() const {
  const OpDef::ShapeRule& rule = node().op().shape_rule();
  Results<Shape> shapes;
  try {
    shapes = rule ? rule(*this) : Results<Shape>(std::vector<Shape>(node().output_count()));
  } catch (const Error&) {
    throw;
  } catch (...) {
    throw current_error();  // A user's rule may throw anything, and only an Error can name the node.
  }
  if (shapes.size() != node().output_count()) {
    throw internal_error("The shape rule gave {} shapes for {} outputs", shapes.size(), node().output_count());
  }
  return shapes;
}

Tensor Lowering::value(int index) const { return builder_.evaluate(inputs_[index]); }

}  // namespace tensormill
