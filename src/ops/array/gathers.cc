// Ops that pick parts of an array by index, and those that put them back.
#include "graph/static_value.h"
#include "graph/variables.h"
#include "ops/array/coordinates.h"
#include "ops/array/zeros.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// The first `batch` axes of the indices pair up with those of the array; the others replace `axis`.
struct GatherAxes {
  int axis = 0;
  int batch = 0;
};

GatherAxes gather_axes(const OpContext& op, int64_t axis, int params_rank, int indices_rank) {
  const int64_t given = op.attr<int64_t>("batch_dims");
  const int64_t batch = given < 0 ? given + indices_rank : given;
  const int normal_axis = normalize_axis(axis, params_rank);
  if (batch < 0 || batch > indices_rank || batch > normal_axis) {
    throw invalid_argument("batch_dims {} must not exceed the axis, {}, or the rank of the indices, {}", given,
                           normal_axis, indices_rank);
  }
  return {normal_axis, static_cast<int>(batch)};
}

GatherAxes axes_after_batch(const OpContext& op, int params_rank, int indices_rank) {
  const int64_t batch = op.attr<int64_t>("batch_dims");
  return gather_axes(op, batch < 0 ? batch + indices_rank : batch, params_rank, indices_rank);
}

Shape gathered_shape(const Shape& params, const Shape& indices, GatherAxes axes) {
  return joined({merge(leading(params, axes.batch), leading(indices, axes.batch)),
                 trailing(leading(params, axes.axis), axes.batch), trailing(indices, axes.batch),
                 trailing(params, axes.axis + 1)});
}

Shape gather_v2_shape(const Inference& op) {
  const Shape params = op.input(0).with_rank_at_least(1);
  const Shape& indices = op.input(1);
  const std::optional<int64_t> axis = scalar_integer(op, 2);
  if (!params.has_rank() || !indices.has_rank()) return {};
  const GatherAxes axes = gather_axes(op, axis.value_or(-1), params.rank(), indices.rank());
  return axis ? gathered_shape(params, indices, axes) : Shape::of_rank(params.rank() + indices.rank() - axes.batch - 1);
}

Value lower_gather(Lowering& op, GatherAxes axes) {
  const Value& params = op.input(0);
  const int64_t extent = params.dim(axes.axis);
  const Value indices = checked_indices(op.input(1), extent);
  if (axes.batch == 0) return gather(params, indices, axes.axis);

  const Value lists = as_rows(indices, axes.batch);
  const Shape outer{lists.dim(0), trailing(leading(params.dims(), axes.axis), axes.batch).size(), 1};
  const Value first_rows = iota(op.builder(), ir::Layout::dense(outer.dims())) * extent;
  const Value rows = first_rows + reshape(lists, {lists.dim(0), 1, lists.dim(1)});
  return reshape(gather(as_rows(params, axes.axis + 1), rows, 0), op.output_dims());
}

Gradient sparse_rows(Backprop& op) {
  Graph& graph = op.graph();
  const Output shape = value_shape_of(op.input(0));
  const Output indices = reshape(op.input(1), int_vector(graph, {-1}));
  const Output row_shape = apply("Slice", {shape, int_vector(graph, {1}), int_vector(graph, {-1})});
  const Output values_shape = apply("ConcatV2", {shape_of(indices), row_shape, int_scalar(graph, 0)});
  return {reshape(op.grad(), values_shape), indices, shape};
}

// On any other axis, gathering the numbers of the rows in the same way tells where each row of the gradient belongs.
Gradient gather_gradient(Backprop& op, Output given_axis) {
  const Tensor static_axis = static_value(given_axis);
  if (static_axis && static_axis.number() == 0) return sparse_rows(op);

  Graph& graph = op.graph();
  const auto scalar = [&](int64_t value) { return int_scalar(graph, value, DType::kInt64); };
  const Output shape = value_shape_of(op.input(0), DType::kInt64);
  const Output axis = apply("FloorMod", {cast(given_axis, DType::kInt64), cast(apply("Size", {shape}), DType::kInt64)});
  const Output rows_shape = apply("Slice", {shape, int_vector(graph, {0}, DType::kInt64), apply("Pack", {axis + 1})});
  const Output row_count = apply("Prod", {rows_shape, scalar(0)});
  const Output numbers = reshape(apply("Range", {scalar(0), row_count, scalar(1)}), rows_shape);
  const Output rows = apply("GatherV2", {numbers, op.input(1), axis}, {{"batch_dims", op.node().attr("batch_dims")}});
  return reshape(apply("UnsortedSegmentSum", {op.grad(), rows, row_count}), shape);
}

Value lower_gather_nd(Lowering& op) {
  const Value& params = op.input(0);
  const Value& indices = op.input(1);
  return reshape(gather(as_rows(params, static_cast<int>(indices.dim(-1))), nd_rows(params.dims(), indices), 0),
                 op.output_dims());
}

void define_gather_nd(OpDef& def, const std::string& type) {
  def.input("indices: Tindices")
      .output("output: " + type)
      .attr(type, kAllTypes)
      .attr("Tindices", kIndexTypes)
      .shape([](const Inference& op) { return nd_gathered_shape(op.input(0).with_rank_at_least(1), op.input(1)); })
      .lower(lower_gather_nd)
      .gradient([](Backprop& op) -> Gradient {
        const Output indices = op.input(1);
        if (indices.shape().rank() == 2 && indices.shape()[1] == 1) return sparse_rows(op);
        return apply("ScatterNd", {indices, op.grad(), value_shape_of(op.input(0), indices.dtype())});
      });
}

Value lower_scatter_nd(Lowering& op) {
  const DType dtype = op.input(1).dtype();
  const Value base = zeros(op.builder(), dtype, op.output_dims());
  return scatter_nd(dtype == DType::kBool ? Fn::kOr : Fn::kAdd, base, op.input(0), op.input(1));
}

Value lower_unravel(Lowering& op) {
  const Dims dims = op.integers(1);
  const Dims strides = row_major_strides(dims);
  const Value positions = reshape(checked_indices(op.input(0), element_count(dims)), {1, op.input(0).size()});
  const auto column = [&](const Dims& numbers) {
    return reshape(constant(op.builder(), Tensor::of_integers(DType::kInt64, numbers)), {std::ssize(numbers), 1});
  };
  return reshape(cast(positions / column(strides) % column(dims), op.input(0).dtype()), op.output_dims());
}

void define_tensor_scatters(OpRegistry& registry) {
  const auto scatter_op = [&](const char* name, DTypeSet dtypes) -> OpDef& {
    return registry.op(name)
        .input("tensor: T")
        .input("indices: Tindices")
        .input("updates: T")
        .output("output: T")
        .attr("T", dtypes)
        .attr("Tindices", kIndexTypes)
        .shape(nd_updated_shape);
  };
  static constexpr auto kParts = [](Backprop& op) { return apply("GatherNd", {op.grad(), op.input(1)}); };
  scatter_op("TensorScatterUpdate", kAllTypes)
      .lower([](Lowering& op) { return scatter_nd(Fn::kCopy, op.input(0), op.input(1), op.input(2)); })
      .gradient([](Backprop& op) {
        const Output rest = apply("TensorScatterUpdate", {op.grad(), op.input(1), zeros_like(op.input(2))});
        return std::vector{rest, Output(), kParts(op)};
      });
  scatter_op("TensorScatterAdd", kNumberTypes)
      .lower([](Lowering& op) { return scatter_nd(Fn::kAdd, op.input(0), op.input(1), op.input(2)); })
      .gradient([](Backprop& op) { return std::vector{op.grad(), Output(), kParts(op)}; });
  scatter_op("TensorScatterSub", kNumberTypes)
      .lower([](Lowering& op) { return scatter_nd(Fn::kAdd, op.input(0), op.input(1), -op.input(2)); })
      .gradient([](Backprop& op) { return std::vector{op.grad(), Output(), -kParts(op)}; });

  // All that equal the result share its gradient.
  for (const auto& [name, fn] : {std::pair{"TensorScatterMin", Fn::kMin}, {"TensorScatterMax", Fn::kMax}}) {
    scatter_op(name, kRealTypes)
        .lower([fn](Lowering& op) { return scatter_nd(fn, op.input(0), op.input(1), op.input(2)); })
        .gradient([](Backprop& op) {
          const auto parts = [&](Output x) { return apply("GatherNd", {x, op.input(1)}); };
          const auto ties = [](Output x, Output y) { return cast(apply("Equal", {x, y}), x.dtype()); };
          const Output kept = ties(op.input(0), op.output());
          const Output chosen = ties(op.input(2), parts(op.output()));
          const Output share = op.grad() / apply("TensorScatterAdd", {kept, op.input(1), chosen});
          return std::vector{kept * share, Output(), chosen * parts(share)};
        });
  }

  // These change rows of a copy, whatever their names say.
  for (const std::string kind : {"Update", "Add", "Sub"}) {
    registry.op("Inplace" + kind)
        .input("x: T")
        .input("i: int32")
        .input("v: T")
        .output("y: T")
        .attr("T", kind == "Update" ? kAllTypes : kNumberTypes)
        .shape([](const Inference& op) {
          merge(joined({op.input(1).with_rank(1), trailing(op.input(0).with_rank_at_least(1), 1)}), op.input(2));
          return op.input(0);
        })
        .lower([kind](Lowering& op) {
          return scatter(kind == "Update" ? Fn::kCopy : Fn::kAdd, op.input(0),
                         checked_indices(op.input(1), op.input(0).dim(0), "i"),
                         kind == "Sub" ? -op.input(2) : op.input(2));
        });
  }
}

void define_ops(OpRegistry& registry) {
  registry.op("Gather")
      .input("params: Tparams")
      .input("indices: Tindices")
      .output("output: Tparams")
      .attr("validate_indices: bool", true)
      .attr("Tparams", kAllTypes)
      .attr("Tindices", kIndexTypes)
      .shape([](const Inference& op) { return gathered_shape(op.input(0), op.input(1), {}); })
      .lower([](Lowering& op) { return lower_gather(op, {}); })
      .moves_elements()
      .gradient(sparse_rows);

  registry.op("GatherV2")
      .input("params: Tparams")
      .input("indices: Tindices")
      .known_input("axis: Taxis")
      .output("output: Tparams")
      .attr("batch_dims: int", int64_t{0})
      .attr("Tparams", kAllTypes)
      .attr("Tindices", kIndexTypes)
      .attr("Taxis", kIndexTypes)
      .shape(gather_v2_shape)
      .lower([](Lowering& op) {
        return lower_gather(op, gather_axes(op, op.integers(2)[0], op.input(0).rank(), op.input(1).rank()));
      })
      .moves_elements()
      .gradient([](Backprop& op) { return gather_gradient(op, op.input(2)); });

  registry.op("ResourceGather")
      .input("resource: Handle(dtype)")
      .input("indices: Tindices")
      .output("output: dtype")
      .attr("batch_dims: int", int64_t{0})
      .attr("validate_indices: bool", true)
      .attr("dtype", kAllTypes)
      .attr("Tindices", kIndexTypes)
      .shape([](const Inference& op) {
        const Shape params = op.input(0).with_rank_at_least(1);
        if (!params.has_rank() || !op.input(1).has_rank()) return Shape();
        return gathered_shape(params, op.input(1), axes_after_batch(op, params.rank(), op.input(1).rank()));
      })
      .lower(
          [](Lowering& op) { return lower_gather(op, axes_after_batch(op, op.input(0).rank(), op.input(1).rank())); })
      .gradient([](Backprop& op) {
        const int64_t batch = op.attr<int64_t>("batch_dims");
        if (batch == 0) return sparse_rows(op);
        const Output axis = int_scalar(op.graph(), batch);
        return gather_gradient(op, batch > 0 ? axis : axis + apply("Rank", {op.input(1)}));
      });

  define_gather_nd(registry.op("GatherNd").input("params: Tparams"), "Tparams");
  define_gather_nd(registry.op("ResourceGatherNd").input("resource: Handle(dtype)"), "dtype");

  registry.op("ScatterNd")
      .input("indices: Tindices")
      .input("updates: T")
      .known_input("shape: Tindices")
      .output("output: T")
      .attr("T", kPlainTypes | DTypeSet{DType::kString})
      .attr("Tindices", kIndexTypes)
      .shape([](const Inference& op) {
        const Shape result = op.shape_value(2).with_rank_at_least(1);
        merge(nd_gathered_shape(result, op.input(0)), op.input(1));
        return result;
      })
      .lower(lower_scatter_nd)
      .gradient([](Backprop& op) { return std::vector{Output(), apply("GatherNd", {op.grad(), op.input(0)})}; });

  define_tensor_scatters(registry);

  registry.op("UnravelIndex")
      .input("indices: Tidx")
      .known_input("dims: Tidx")
      .output("output: Tidx")
      .attr("Tidx", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        if (op.input(0).rank() > 1) throw invalid_argument("The indices must be a scalar or a vector");
        op.shape_value(1);
        return joined({op.input(1).with_rank(1), op.input(0)});
      })
      .lower(lower_unravel)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
