// Ops between a sparse tensor and a dense one.
#include "base/dtype_dispatch.h"
#include "ops/array/coordinates.h"
#include "ops/math/elementwise.h"
#include "ops/sparse/entries.h"

namespace tensormill::ops {
namespace {

// SparseToDense. A scalar or a vector of indices stands for points with one coordinate.

Shape densified_shape(const Inference& op) {
  const Shape& indices = op.input(0);
  op.input(3).with_rank(0);
  if (indices.rank() > 2) throw invalid_argument("sparse_indices must be a scalar, a vector or a matrix");
  const Shape points = indices.rank() == 2 ? indices : Shape{indices.size(), indices.has_rank() ? 1 : kUnknown};
  merge(op.input(1), {points[1]});
  if (op.input(2).rank() > 0) merge(op.input(2), {points[0]});
  return op.shape_value(1);
}

Tensor densify(KernelContext& op) {
  const Dims& shape = op.output_shape(0).dims();
  const Tensor& values = op.input(2);
  const Tensor indices = converted(op.input(0), DType::kInt64);
  const Tensor points = indices.rank() == 2 ? indices : indices.reshaped({indices.size(), 1});
  const Dims positions = positions_in(shape, points, op.attr<bool>("validate_indices"));
  Tensor dense(values.dtype(), shape);
  dispatch(values.dtype(), [&]<typename T>(std::type_identity<T>) {
    const std::span<T> to = dense.elements<T>();
    std::ranges::fill(to, T(*op.input(3).data<T>()));
    const T* from = values.data<T>();
    const int step = values.rank();
    for (const int64_t position : positions) to[position] = *std::exchange(from, from + step);
  });
  return dense;
}

std::vector<Output> densify_gradient(Backprop& op) {
  const Output flat = int_vector(op.graph(), {-1});
  const auto total = [&](Output x) { return apply("Sum", {reshape(x, flat), int_scalar(op.graph(), 0)}); };
  const Output points =
      reshape(op.input(0), apply("ConcatV2", {flat, shape_of(op.input(1)), int_scalar(op.graph(), 0)}));
  const Output entries = apply("GatherNd", {op.grad(), points});
  return {{}, {}, sum_over_broadcast(entries, op.input(2)), total(op.grad()) - total(entries)};
}

// Elementwise ops at the entries alone. The dense operand broadcasts to the sparse one, and never the other way.

Shape entrywise_shape(const Inference& op) {
  const Shape sparse = op.shape_value(2);
  if (sparse.is_known() && op.input(3).is_known() && broadcast(sparse, op.input(3)) != sparse) {
    throw invalid_argument("Only the dense operand is broadcast, but its shape {} exceeds {}", to_string(op.input(3)),
                           to_string(sparse));
  }
  return {SparseShape::of(op).count};
}

Value lower_entrywise(Lowering& op, Fn fn) {
  const Dims shape = op.integers(2);
  const Value& dense = op.input(3);
  Value positions = full(op.builder(), DType::kInt64, op.output_dims(), 0);
  for (int back = static_cast<int>(shape.size()); back > 0; --back) {
    const int64_t axis = std::ssize(shape) - back;
    const Value coordinates = checked_coordinates(op.input(0), axis, shape[axis]);
    if (back <= dense.rank() && dense.dim(-back) != 1) positions = positions * shape[axis] + coordinates;
  }
  const Value operands = gather(reshape(dense, {dense.size()}), positions, 0);
  if (fn == Fn::kDiv && kIntegerTypes.contains(dense.dtype()))
    check(not_equal(operands, 0), "Integer division by zero");
  return map(fn, op.input(1), operands);
}

Output entrywise(Backprop& op, const char* name, Output values) {
  return apply(name, {op.input(0), values, op.input(2), op.input(3)});
}

// Adds a number for each entry to the element of the dense operand that the entry met.
Output sum_to_dense(Backprop& op, Output entries) {
  Graph& graph = op.graph();
  const Output shape = shape_of(op.input(3), DType::kInt64);
  const Output units = apply("Fill", {shape_of(op.input(2)) - shape_of(shape), int_scalar(graph, 1, DType::kInt64)});
  const Output padded = apply("ConcatV2", {units, shape, int_scalar(graph, 0)});
  return reshape(apply("ScatterNd", {apply("Minimum", {op.input(0), padded - 1}), entries, padded}), shape);
}

void define_entrywise_ops(OpRegistry& registry) {
  const auto entrywise_op = [&](const std::string& name, Fn fn, Partial by_values, Partial by_dense) {
    registry.op("SparseDenseCwise" + name)
        .input("sp_indices: int64")
        .input("sp_values: T")
        .known_input("sp_shape: int64")
        .input("dense: T")
        .output("output: T")
        .attr("T", kNumberTypes)
        .shape(entrywise_shape)
        .lower([fn](Lowering& op) { return lower_entrywise(op, fn); })
        .gradient(partials({nullptr, by_values, nullptr, by_dense}));
  };
  entrywise_op("Add", Fn::kAdd, unchanged, [](Backprop& op) { return sum_to_dense(op, op.grad()); });
  entrywise_op(
      "Mul", Fn::kMul, [](Backprop& op) { return entrywise(op, "SparseDenseCwiseMul", op.grad()); },
      [](Backprop& op) { return sum_to_dense(op, op.grad() * op.input(1)); });
  entrywise_op(
      "Div", Fn::kDiv, [](Backprop& op) { return entrywise(op, "SparseDenseCwiseDiv", op.grad()); },
      [](Backprop& op) { return sum_to_dense(op, -entrywise(op, "SparseDenseCwiseDiv", op.grad() * op.output())); });
}

void define_ops(OpRegistry& registry) {
  registry.op("SparseToDense")
      .input("sparse_indices: Tindices")
      .known_input("output_shape: Tindices")
      .input("sparse_values: T")
      .input("default_value: T")
      .output("dense: T")
      .attr("validate_indices: bool", true)
      .attr("T", kAllTypes)
      .attr("Tindices", kIndexTypes)
      .shape(densified_shape)
      .kernel(densify)
      .gradient(densify_gradient);

  registry.op("SparseTensorDenseAdd")
      .input("a_indices: Tindices")
      .input("a_values: T")
      .known_input("a_shape: Tindices")
      .input("b: T")
      .output("output: T")
      .attr("T", kNumberTypes)
      .attr("Tindices", kIndexTypes)
      .shape([](const Inference& op) {
        SparseShape::of(op);
        return merge(op.shape_value(2), op.input(3));
      })
      .lower([](Lowering& op) { return scatter_nd(Fn::kAdd, op.input(3), op.input(0), op.input(1)); })
      .gradient([](Backprop& op) {
        return std::vector{Output(), apply("GatherNd", {op.grad(), op.input(0)}), Output(), op.grad()};
      });

  define_entrywise_ops(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
