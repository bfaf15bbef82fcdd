// Ops that measure a tensor, or give its elements another shape.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

std::vector<Shape> shapes_of_shapes(const Inference& op) {
  std::vector<Shape> shapes;
  for (const Shape& input : op.inputs()) shapes.push_back({input.rank()});
  return shapes;
}

std::vector<Value> lower_shapes(Lowering& op) {
  std::vector<Value> shapes;
  for (const Value& input : op.inputs()) {
    shapes.push_back(constant(op.builder(), Tensor::of_integers(op.attr<DType>("out_type"), input.dims())));
  }
  return shapes;
}

Value integer_scalar(Lowering& op, DType dtype, int64_t value) {
  return constant(op.builder(), Tensor::of_integers(dtype, {value}).reshaped({}));
}

bool has_zero(const Dims& dims) { return std::ranges::count(dims, 0) > 0; }

int64_t product_of_positive(Dims dims) {
  dims.erase(std::ranges::remove_if(dims, [](int64_t extent) { return extent <= 0; }).begin(), dims.end());
  return element_count(dims);
}

Shape reshaped_shape(const Inference& op) {
  op.input(1).with_rank(1);
  const auto requested = op.partial_integers(1);
  if (!requested) return {};
  const auto wildcards = std::ranges::count(*requested, -1);
  if (wildcards > 1) throw invalid_argument("Only one dimension may be -1");
  Dims dims;
  for (const std::optional<int64_t> extent : *requested) dims.push_back(extent.value_or(kUnknown));
  Shape partial = dims;

  const Shape& input = op.input(0);
  const auto open = std::ranges::count(dims, kUnknown);
  const auto misfit = [&] {
    return invalid_argument("Cannot reshape a tensor of shape {} to shape {}", to_string(input), to_string(partial));
  };
  const int64_t size = has_zero(input.dims()) ? 0 : input.size();
  if (size == kUnknown && open == 0 && partial.size() % product_of_positive(input.dims()) != 0) throw misfit();
  if (size == kUnknown || open > 1) return partial;
  if (open == 1) {
    // Beside a zero any extent would fit. Then -1 keeps the size of a row, so that an empty batch reshapes like others.
    if (has_zero(dims) && (wildcards == 0 || !input.is_known())) return partial;
    const int64_t total = has_zero(dims) ? product_of_positive(input.dims()) : size;
    const int64_t rest = product_of_positive(dims);
    *std::ranges::find(dims, kUnknown) = total / rest;
  }
  if (element_count(dims) != size) throw misfit();
  return dims;
}

Shape expanded_shape(const Inference& op) {
  const int64_t count = op.input(1).size();
  if (count != kUnknown && count != 1) throw invalid_argument("'dim' must have one element, but has {}", count);
  if (!op.input(0).has_rank()) return {};
  const std::optional<Dims> axis = op.integers(1);
  return axis ? with_axis(op.input(0), axis->front(), 1) : Shape::of_rank(op.input(0).rank() + 1);
}

Shape squeezed_shape(const Inference& op) {
  const Shape& input = op.input(0);
  Dims axes = op.attr<Dims>("squeeze_dims");
  if (!input.has_rank() || (axes.empty() && !input.is_known())) return {};
  for (int64_t& axis : axes) axis = normalize_axis(axis, input.rank());
  Dims dims;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_squeezed = axes.empty() ? input[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (!is_squeezed) {
      dims.push_back(input[axis]);
    } else if (input[axis] != 1 && input[axis] != kUnknown) {
      throw invalid_argument("Can not squeeze dim[{}], expected a dimension of 1, got {}", axis, input[axis]);
    }
  }
  return dims;
}

void define_ops(OpRegistry& registry) {
  registry.op("Shape")
      .measured_input("input: T")
      .output("output: out_type")
      .attr("T", kAllTypes)
      .attr("out_type", kIndexTypes, DType::kInt32)
      .shape(shapes_of_shapes)
      .lower(lower_shapes)
      .no_gradient();

  registry.op("ShapeN")
      .measured_input("input: N * T")
      .output("output: N * out_type")
      .attr("N: int")
      .attr("T", kAllTypes)
      .attr("out_type", kIndexTypes, DType::kInt32)
      .shape(shapes_of_shapes)
      .lower(lower_shapes)
      .no_gradient();

  registry.op("Size")
      .measured_input("input: T")
      .output("output: out_type")
      .attr("T", kAllTypes)
      .attr("out_type", kIndexTypes, DType::kInt32)
      .shape(scalar_shape)
      .lower([](Lowering& op) { return integer_scalar(op, op.attr<DType>("out_type"), op.input(0).size()); })
      .no_gradient();

  registry.op("Rank")
      .measured_input("input: T")
      .output("output: int32")
      .attr("T", kAllTypes)
      .shape(scalar_shape)
      .lower([](Lowering& op) { return integer_scalar(op, DType::kInt32, op.input(0).rank()); })
      .no_gradient();

  const auto reshaping = [&](const std::string& name, std::string_view input) -> OpDef& {
    return registry.op(name)
        .input(input)
        .output("output: T")
        .attr("T", kAllTypes)
        .lower([](Lowering& op) { return reshape(op.input(0), op.output_dims()); })
        .moves_elements()
        .gradient([](Backprop& op) { return reshape(op.grad(), shape_of(op.input(0))); });
  };
  reshaping("Reshape", "tensor: T")
      .known_input("shape: Tshape")
      .attr("Tshape", kIndexTypes, DType::kInt32)
      .shape(reshaped_shape);
  reshaping("ExpandDims", "input: T")
      .known_input("dim: Tdim")
      .attr("Tdim", kIndexTypes, DType::kInt32)
      .shape(expanded_shape);
  reshaping("Squeeze", "input: T").attr("squeeze_dims: list(int)", Dims{}).shape(squeezed_shape);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
