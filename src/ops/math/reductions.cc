// Reductions over axes.
#include <algorithm>

#include "graph/static_value.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

// In order, counted from the front, and each only once.
Dims normalize_axes(Dims axes, int rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Shape reduced_shape(const Inference& op) {
  const Shape& input = op.input(0);
  const bool keep_dims = op.attr<bool>("keep_dims");
  if (op.input(1).rank() > 1) throw invalid_argument("The axes must be a scalar or a vector");
  const std::optional<Dims> given = op.integers(1);
  if (!input.has_rank() || !given) return keep_dims ? Shape::of_rank(input.rank()) : Shape();
  const Dims axes = normalize_axes(*given, input.rank());
  Dims dims;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_reduced = std::ranges::binary_search(axes, axis);
    if (!is_reduced || keep_dims) dims.push_back(is_reduced ? 1 : input[axis]);
  }
  return dims;
}

// Reductions as formulas. They keep the rank.

template <Fn fn>
Value fold(const Value& x, const Dims& axes) {
  return reduce(fn, x, axes, true);
}

// The mean of integers, truncated. Their sum might not fit, so the quotients and remainders are summed apart.
Value integer_mean(const Value& x, const Dims& axes, int64_t count) {
  if (size_of(x.dtype()) < sizeof(int64_t)) return sum(cast(x, DType::kInt64), axes, true) / count;
  const Value remainders = sum(x % count, axes, true);
  const Value whole = sum(x / count, axes, true) + remainders / count;
  const Value rest = remainders % count;
  return select((whole > 0) & (rest < 0), whole - 1, select((whole < 0) & (rest > 0), whole + 1, whole));
}

Value in_double_precision(const Value& x) { return x.dtype() == DType::kFloat32 ? cast(x, DType::kFloat64) : x; }

Value mean(const Value& x, const Dims& axes) {
  int64_t count = 1;
  for (int64_t axis : axes) count *= x.dim(axis);
  if (kIntegerTypes.contains(x.dtype())) return integer_mean(x, axes, count);
  return sum(in_double_precision(x), axes, true) / count;
}

// The squares must neither overflow nor vanish: those of float32 fit in float64, and float64 is scaled first.
Value euclidean_norm(const Value& x, const Dims& axes) {
  const auto root_of_squares = [&](const Value& v) { return sqrt(sum(v * v, axes, true)); };
  if (x.dtype() != DType::kFloat64) return root_of_squares(in_double_precision(x));
  const Value largest = reduce(Fn::kMax, abs(x), axes, true);
  const Value scale = select(is_finite(largest) & (largest > 0), largest, 1);
  return scale * root_of_squares(x / scale);
}

// Gradients. Their arithmetic on shapes is done when a step is bound, and costs nothing when it runs.

// An int32 vector with an element for each axis of the input: 1 if it is reduced, and otherwise 0.
Output reduced_axes_mask(Backprop& op) {
  Graph& graph = op.graph();
  const Output rank = apply("Rank", {op.input(0)});
  const Output axes = apply("FloorMod", {cast(op.input(1), DType::kInt32), rank});
  const Output every_axis = apply("Range", {int_scalar(graph, 0), rank, int_scalar(graph, 1)});
  const Output matches = apply("Equal", {reshape(axes, int_vector(graph, {-1, 1})), every_axis});
  return cast(apply("Any", {matches, int_scalar(graph, 0)}), DType::kInt32);
}

// An array with the output's shape, reshaped to broadcast against the input.
Output aligned(Backprop& op, Output reduced) {
  if (op.attr<bool>("keep_dims") || reduced.shape().rank() == 0) return reduced;
  const int rank = op.node().input(0).shape().rank();
  if (const Tensor axes = static_value(op.node().input(1)); axes && rank != kUnknown) {
    for (int64_t axis : normalize_axes(axes.integers(), rank)) {
      reduced = apply("ExpandDims", {reduced, int_scalar(op.graph(), axis)});
    }
    return reduced;
  }
  const Output mask = reduced_axes_mask(op);
  return reshape(reduced, mask + (1 - mask) * shape_of(op.input(0)));
}

Output spread(Backprop& op, Output reduced) {
  return apply("BroadcastTo", {aligned(op, reduced), shape_of(op.input(0))});
}

Output mean_gradient(Backprop& op) {
  const auto size = [](Output x) { return apply("Size", {x}, {{"out_type", DType::kInt64}}); };
  const Output count = apply("FloorDiv", {size(op.input(0)), apply_binary("Maximum", size(op.grad()), 1)});
  const DType dtype = op.grad().dtype();
  const DType wide = kHalfTypes.contains(dtype) ? DType::kFloat32 : dtype;  // Float16 cannot count to 70,000.
  return spread(op, cast(cast(op.grad(), wide) / cast(count, wide), dtype));
}

// Ties share the gradient equally.
Output extremum_gradient(Backprop& op) {
  const Output is_chosen = cast(apply("Equal", {op.input(0), aligned(op, op.output())}), op.grad().dtype());
  return is_chosen / apply("Sum", {is_chosen, op.input(1)}, {{"keep_dims", true}}) * aligned(op, op.grad());
}

// The derivative by an element is the product of those before it and those after it. Dividing the whole product by the
// element would fail at zero. So the reduced axes are moved to the front and flattened, and scanned in each direction.
Output product_gradient(Backprop& op) {
  const Output first_axis = int_scalar(op.graph(), 0);
  const auto scan = [&](const char* name, Output x, bool reverse) {
    return apply(name, {x, first_axis}, {{"exclusive", true}, {"reverse", reverse}});
  };
  const Output reduced = reduced_axes_mask(op);
  const Output kept = 1 - reduced;
  const Output places = reduced * scan("Cumsum", reduced, false) +
                        kept * (apply("Sum", {reduced, first_axis}) + scan("Cumsum", kept, false));
  const Output moved = apply("Transpose", {op.input(0), apply("InvertPermutation", {places})});
  const Output count = apply("Prod", {kept + reduced * shape_of(op.input(0)), first_axis});
  const Output rows = reshape(moved, apply("Pack", {count, apply("Size", {op.grad()})}));
  const Output others = reshape(scan("Cumprod", rows, false) * scan("Cumprod", rows, true), shape_of(moved));
  return aligned(op, op.grad()) * reshape(apply("Transpose", {others, places}), shape_of(op.input(0)));
}

// Zero at the origin.
Output norm_gradient(Backprop& op) {
  return apply("DivNoNan", {op.input(0), aligned(op, op.output())}) * aligned(op, op.grad());
}

void define_reductions(OpRegistry& registry) {
  const auto reduction = [&](const std::string& name, const std::string& type,
                             Value (*of)(const Value&, const Dims&)) -> OpDef& {
    return registry.op(name)
        .input("input: " + type)
        .known_input("reduction_indices: Tidx")
        .output("output: " + type)
        .attr("keep_dims: bool", false)
        .attr("Tidx", kIndexTypes, DType::kInt32)
        .shape(reduced_shape)
        .lower([of](Lowering& op) {
          const Value& x = op.input(0);
          return reshape(cast(of(widen(x), normalize_axes(op.integers(1), x.rank())), x.dtype()), op.output_dims());
        });
  };
  reduction("Sum", "T", fold<Fn::kAdd>).attr("T", kNumberTypes).gradient([](Backprop& op) {
    return spread(op, op.grad());
  });
  reduction("Mean", "T", mean).attr("T", kNumberTypes).gradient(mean_gradient);
  reduction("Prod", "T", fold<Fn::kMul>).attr("T", kNumberTypes).gradient(partials({product_gradient}));
  reduction("Min", "T", fold<Fn::kMin>).attr("T", kRealTypes).gradient(extremum_gradient);
  reduction("Max", "T", fold<Fn::kMax>).attr("T", kRealTypes).gradient(extremum_gradient);
  reduction("EuclideanNorm", "T", euclidean_norm).attr("T", kFloatTypes).gradient(norm_gradient);
  reduction("All", "bool", fold<Fn::kAnd>).no_gradient();
  reduction("Any", "bool", fold<Fn::kOr>).no_gradient();
}

Shape position_shape(const Inference& op) {
  op.input(1).with_rank(0);
  const Shape input = op.input(0).with_rank_at_least(1);
  const std::optional<Dims> given = op.integers(1);
  if (!input.has_rank()) return {};
  if (!given) return Shape::of_rank(input.rank() - 1);
  const int axis = normalize_axis(given->front(), input.rank());
  if (input[axis] == 0) throw invalid_argument("Reduction axis {} is empty in shape {}", axis, to_string(input));
  Dims dims = input.dims();
  dims.erase(dims.begin() + axis);
  return dims;
}

// The first position of the least or greatest element. NaN never wins; where there is nothing else the answer is 0.
Value position_of(Fn fn, Value x, int axis) {
  if (x.dtype() == DType::kBool) x = cast(x, DType::kUInt8);
  const Value ordered =
      kFloatTypes.contains(x.dtype()) ? select(is_nan(x), fn == Fn::kMax ? -kInfinity : kInfinity, x) : x;
  const Value is_best = equal(ordered, reduce(fn, ordered, {axis}, true));
  const int64_t extent = x.dim(axis);
  const Value positions =
      cast(iota(x.builder(), x.dims(), axis), std::in_range<int32_t>(extent) ? DType::kInt32 : DType::kInt64);
  return reduce(Fn::kMin, select(is_best, positions, extent), {axis});
}

void define_positions(OpRegistry& registry) {
  const auto position = [&](const std::string& name, Fn fn) {
    registry.op(name)
        .input("input: T")
        .known_input("dimension: Tidx")
        .output("output: output_type")
        .attr("T", kRealTypes | DTypeSet{DType::kBool})
        .attr("Tidx", kIndexTypes, DType::kInt32)
        .attr("output_type", kIndexTypes, DType::kInt64)
        .shape(position_shape)
        .lower([fn](Lowering& op) {
          const int axis = normalize_axis(op.integers(1).front(), op.input(0).rank());
          return cast(position_of(fn, widen(op.input(0)), axis), op.attr<DType>("output_type"));
        })
        .no_gradient();
  };
  position("ArgMin", Fn::kMin);
  position("ArgMax", Fn::kMax);
}

void define_ops(OpRegistry& registry) {
  define_reductions(registry);
  define_positions(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
