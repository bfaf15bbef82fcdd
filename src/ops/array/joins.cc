// Ops that join arrays along an axis, and those that part them again.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Shape with_extent(const Shape& shape, int64_t axis, int64_t extent) {
  if (!shape.has_rank()) return {};
  Dims dims = shape.dims();
  dims[normalize_axis(axis, shape.rank())] = extent;
  return dims;
}

Shape concatenated(std::span<const Shape> parts, std::optional<int64_t> axis) {
  if (parts.size() < 2) throw invalid_argument("Concatenation needs at least 2 tensors, but got {}", parts.size());
  Shape common;
  int64_t total = 0;
  for (const Shape& part : parts) {
    if (part.rank() == 0) throw invalid_argument("Can't concatenate scalars (use tf.stack instead)");
    const Shape rest = axis ? with_extent(part, *axis, kUnknown) : Shape::of_rank(part.rank());
    if (!common.is_compatible_with(rest)) {
      throw invalid_argument("Shapes to concatenate must match on every other axis, but {} does not fit {}",
                             to_string(part), to_string(common));
    }
    common = merge(common, rest);
    if (axis) total = add_extents(total, part[*axis]);
  }
  return axis ? with_extent(common, *axis, total) : common;
}

// Concat has its axis before the parts, and ConcatV2 after them.
int axis_place(const OpContext& op) { return op.node().type() == "Concat" ? 0 : op.input_count() - 1; }
int first_part(const OpContext& op) { return axis_place(op) == 0 ? 1 : 0; }

std::vector<Output> concat_gradient(Backprop& op) {
  const int count = op.input_count() - 1;
  const int first = first_part(op);
  std::vector<Output> arguments{cast(op.input(axis_place(op)), DType::kInt32)};
  for (int i = 0; i < count; ++i) arguments.push_back(shape_of(op.input(first + i)));
  const auto shapes = std::span(arguments).subspan(1);
  const std::vector<Output> offsets = apply_all("ConcatOffset", arguments);

  std::vector<Output> gradients(op.input_count());
  for (int i = 0; i < count; ++i) {
    if (op.needs(first + i)) gradients[first + i] = apply("Slice", {op.grad(), offsets[i], shapes[i]});
  }
  return gradients;
}

std::vector<Shape> concat_offset_shapes(const Inference& op) {
  std::vector<Shape> parts;
  for (int i = 1; i < op.input_count(); ++i) parts.push_back(op.shape_value(i));
  return std::vector(parts.size(), Shape{concatenated(parts, scalar_integer(op, 0)).rank()});
}

std::vector<Value> lower_concat_offset(Lowering& op) {
  Dims offset(op.input(1).size(), 0);
  const int axis = normalize_axis(op.integers(0)[0], static_cast<int>(offset.size()));
  std::vector<Value> offsets;
  for (int i = 1; i < op.input_count(); ++i) {
    offsets.push_back(constant(op.builder(), Tensor::of_integers(op.attr<DType>("shape_type"), offset)));
    offset[axis] += op.integers(i)[axis];
  }
  return offsets;
}

int64_t split_count(const Inference& op) {
  const int64_t count = op.attr<int64_t>("num_split");
  if (count < 1) throw invalid_argument("num_split must be at least 1, but is {}", count);
  return count;
}

std::vector<Shape> even_split_shapes(const Inference& op) {
  const int64_t count = split_count(op);
  const Shape whole = op.input(1).with_rank_at_least(1);
  const std::optional<int64_t> axis = scalar_integer(op, 0);
  if (!axis) return std::vector(count, Shape::of_rank(whole.rank()));
  const int64_t extent = whole[*axis];
  if (extent != kUnknown && extent % count != 0) {
    throw invalid_argument("Dimension size must be evenly divisible by {} but is {}", count, extent);
  }
  return std::vector(count, with_extent(whole, *axis, extent == kUnknown ? kUnknown : extent / count));
}

// The extent of each part, where one that is -1 takes what the others leave.
Dims part_extents(const PartialIntegers& sizes, int64_t whole) {
  if (std::ranges::count(sizes, -1) > 1) throw invalid_argument("size_splits can only have one -1");
  Dims extents;
  int64_t taken = 0;
  for (const std::optional<int64_t> size : sizes) {
    if (size.value_or(0) < -1) throw invalid_argument("Split size {} must be >= -1", *size);
    extents.push_back(size.value_or(kUnknown));
    if (size != -1) taken = add_extents(taken, extents.back());
  }
  if (whole == kUnknown || taken == kUnknown) return extents;
  const auto rest = std::ranges::find(extents, kUnknown);
  if (rest == extents.end() ? taken != whole : taken > whole) {
    throw invalid_argument("Can't split an axis of size {} into pieces of size {}", whole, to_string(extents));
  }
  if (rest != extents.end()) *rest = whole - taken;
  return extents;
}

std::vector<Shape> sized_split_shapes(const Inference& op) {
  const int64_t count = split_count(op);
  const Shape whole = op.input(0).with_rank_at_least(1);
  merge(op.input(1), {count});
  const std::optional<int64_t> axis = scalar_integer(op, 2);
  if (!axis) return std::vector(count, Shape::of_rank(whole.rank()));
  const auto sizes = op.partial_integers(1).value_or(PartialIntegers(count));
  std::vector<Shape> shapes;
  for (const int64_t extent : part_extents(sizes, whole[*axis])) shapes.push_back(with_extent(whole, *axis, extent));
  return shapes;
}

std::vector<Value> lower_split(Lowering& op, const Value& whole, int64_t signed_axis) {
  const int axis = normalize_axis(signed_axis, whole.rank());
  Dims begin(whole.rank(), 0);
  std::vector<Value> parts;
  for (int i = 0; i < op.node().output_count(); ++i) {
    parts.push_back(slice(whole, begin, op.output_dims(i)));
    begin[axis] += op.output_dims(i)[axis];
  }
  return parts;
}

std::vector<Output> all_grads(Backprop& op) {
  std::vector<Output> grads;
  for (int i = 0; i < op.node().output_count(); ++i) grads.push_back(op.grad(i));
  return grads;
}

Output split_gradient(Backprop& op, Output axis) {
  std::vector<Output> arguments = all_grads(op);
  if (arguments.size() == 1) return arguments[0];
  arguments.push_back(axis);
  return tensormill::apply("ConcatV2", arguments);
}

Shape packed_shape(const Inference& op) {
  if (op.input_count() == 0) throw invalid_argument("Pack needs at least one tensor");
  Shape common;
  for (const Shape& part : op.inputs()) common = merge(common, part);
  return with_axis(common, op.attr<int64_t>("axis"), op.input_count());
}

Value lower_pack(Lowering& op) {
  const int axis = normalize_axis(op.attr<int64_t>("axis"), op.input(0).rank() + 1);
  const Shape layer = with_extent(op.output_dims(), axis, 1);
  std::vector<Value> layers;
  for (const Value& part : op.inputs()) layers.push_back(reshape(part, layer.dims()));
  return concat(layers, axis);
}

std::vector<Shape> unpacked_shapes(const Inference& op) {
  const Shape& whole = op.input(0);
  const int64_t count = op.attr<int64_t>("num");
  if (!whole.has_rank()) return std::vector<Shape>(count);
  const int axis = normalize_axis(op.attr<int64_t>("axis"), whole.rank());
  merge(whole[axis], count);
  return std::vector(count, joined({leading(whole, axis), trailing(whole, axis + 1)}));
}

std::vector<Value> lower_unpack(Lowering& op) {
  const Value& whole = op.input(0);
  const int axis = normalize_axis(op.attr<int64_t>("axis"), whole.rank());
  const Shape layer = with_extent(whole.dims(), axis, 1);
  std::vector<Value> parts;
  for (Dims begin(whole.rank(), 0); begin[axis] < whole.dim(axis); ++begin[axis]) {
    parts.push_back(reshape(slice(whole, begin, layer.dims()), op.output_dims()));
  }
  return parts;
}

void define_ops(OpRegistry& registry) {
  const auto concatenation = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .output("output: T")
        .attr("N: int")
        .attr("T", kAllTypes)
        .shape([](const Inference& op) {
          return concatenated(op.inputs().subspan(first_part(op), op.input_count() - 1),
                              scalar_integer(op, axis_place(op)));
        })
        .lower([](Lowering& op) {
          const auto parts = op.inputs().subspan(first_part(op), op.input_count() - 1);
          return concat(parts, normalize_axis(op.integers(axis_place(op))[0], parts[0].rank()));
        })
        .moves_elements()
        .gradient(concat_gradient);
  };
  concatenation("Concat").known_input("concat_dim: int32").input("values: N * T");
  concatenation("ConcatV2").input("values: N * T").known_input("axis: Tidx").attr("Tidx", kIndexTypes, DType::kInt32);

  registry.op("ParallelConcat")
      .input("values: N * T")
      .output("output: T")
      .attr("N: int")
      .attr("T", kAllTypes)
      .attr("shape: shape")
      .shape([](const Inference& op) {
        if (op.input_count() == 0) throw invalid_argument("ParallelConcat needs at least one tensor");
        Shape row = with_extent(op.attr<Shape>("shape"), 0, 1);
        for (const Shape& part : op.inputs()) row = merge(row, part);
        return merge(op.attr<Shape>("shape"), with_extent(row, 0, op.input_count()));
      })
      .lower([](Lowering& op) { return concat(op.inputs(), 0); });

  registry.op("ConcatOffset")
      .known_input("concat_dim: int32")
      .known_input("shape: N * shape_type")
      .output("offset: N * shape_type")
      .attr("shape_type", kIndexTypes, DType::kInt32)
      .attr("N: int")
      .shape(concat_offset_shapes)
      .lower(lower_concat_offset)
      .no_gradient();

  registry.op("Split")
      .known_input("split_dim: int32")
      .input("value: T")
      .output("output: num_split * T")
      .attr("num_split: int")
      .attr("T", kAllTypes)
      .shape(even_split_shapes)
      .lower([](Lowering& op) { return lower_split(op, op.input(1), op.integers(0)[0]); })
      .moves_elements()
      .gradient([](Backprop& op) { return std::vector{Output(), split_gradient(op, op.input(0))}; });

  registry.op("SplitV")
      .input("value: T")
      .known_input("size_splits: Tlen")
      .known_input("split_dim: int32")
      .output("output: num_split * T")
      .attr("num_split: int")
      .attr("T", kAllTypes)
      .attr("Tlen", kIndexTypes, DType::kInt64)
      .shape(sized_split_shapes)
      .lower([](Lowering& op) { return lower_split(op, op.input(0), op.integers(2)[0]); })
      .moves_elements()
      .gradient([](Backprop& op) { return split_gradient(op, op.input(2)); });

  registry.op("Pack")
      .input("values: N * T")
      .output("output: T")
      .attr("N: int")
      .attr("T", kAllTypes)
      .attr("axis: int", int64_t{0})
      .shape(packed_shape)
      .lower(lower_pack)
      .moves_elements()
      .gradient([](Backprop& op) {
        return apply_all("Unpack", {op.grad()}, {{"num", op.node().attr("N")}, {"axis", op.node().attr("axis")}});
      });

  registry.op("Unpack")
      .input("value: T")
      .output("output: num * T")
      .attr("num: int")
      .attr("T", kAllTypes)
      .attr("axis: int", int64_t{0})
      .shape(unpacked_shapes)
      .lower(lower_unpack)
      .moves_elements()
      .gradient([](Backprop& op) { return apply("Pack", all_grads(op), {{"axis", op.node().attr("axis")}}); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
