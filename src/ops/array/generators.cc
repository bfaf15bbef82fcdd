// Ops that make an array from a few numbers.
#include <cmath>

#include "ops/array/extents.h"
#include "ops/array/zeros.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

template <typename T>
int64_t range_length(T start, T limit, T delta) {
  if (delta == 0) throw invalid_argument("Requires delta != 0");
  if (delta > 0 && start > limit) throw invalid_argument("Requires start <= limit when delta > 0: {}/{}", start, limit);
  if (delta < 0 && start < limit) throw invalid_argument("Requires start >= limit when delta < 0: {}/{}", start, limit);
  const auto length = [&] {
    if constexpr (std::is_integral_v<T>) {
      return start == limit ? 0 : (static_cast<__int128>(limit) - start - (delta > 0 ? 1 : -1)) / delta + 1;
    } else {
      return std::ceil((limit - start) / delta);
    }
  }();
  if (!(static_cast<double>(length) < 0x1p63)) {
    throw invalid_argument("The range from {} to {} by {} has too many elements", start, limit, delta);
  }
  return static_cast<int64_t>(length);
}

Shape range_shape(const Inference& op) {
  for (const Shape& input : op.inputs()) input.with_rank(0);
  const Tensor start = op.value(0);
  const Tensor limit = op.value(1);
  const Tensor delta = op.value(2);
  if (!start || !limit || !delta) return {kUnknown};
  if (kIndexTypes.contains(start.dtype())) {
    return {range_length(start.integers()[0], limit.integers()[0], delta.integers()[0])};
  }
  if (start.dtype() == DType::kFloat64) return {range_length(start.number(), limit.number(), delta.number())};
  // The length depends on rounding, so it is found in the precision that TensorFlow uses.
  const auto single = [](const Tensor& scalar) { return static_cast<float>(scalar.number()); };
  return {range_length(single(start), single(limit), single(delta))};
}

// start, start + step, ... with half precision widened.
Value progression(const Value& start, const Value& step, const Dims& dims) {
  return widen(start) + cast(iota(start.builder(), dims, 0), step.dtype()) * step;
}

Value lower_linspace(Lowering& op) {
  const Value& start = op.input(0);
  const Value& stop = op.input(1);
  const Dims& dims = op.output_dims();
  const int64_t last = dims[0] - 1;
  if (last == 0) return reshape(start, dims);
  const Value points = cast(progression(start, (widen(stop) - widen(start)) / last, dims), start.dtype());
  return select(iota(op.builder(), dims, 0) < last, points, stop);
}

Shape one_hot_shape(const Inference& op) {
  const int64_t axis = op.attr<int64_t>("axis");
  if (axis < -1) throw invalid_argument("axis must be >= -1, but is {}", axis);
  op.input(2).with_rank(0);
  op.input(3).with_rank(0);
  return with_axis(op.input(0), axis, scalar_extent(op, 1));
}

Value lower_one_hot(Lowering& op) {
  const int axis = normalize_axis(op.attr<int64_t>("axis"), op.input(0).rank() + 1);
  const Value indices = reshape(cast(op.input(0), DType::kInt64), with_axis(op.input(0).dims(), axis, 1).dims());
  return select(equal(indices, iota(op.builder(), op.output_dims(), axis)), op.input(2), op.input(3));
}

void define_ops(OpRegistry& registry) {
  registry.op("Fill")
      .known_input("dims: index_type")
      .input("value: T")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("index_type", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        op.input(1).with_rank(0);
        return op.shape_value(0);
      })
      .lower([](Lowering& op) { return broadcast_to(op.input(1), op.output_dims()); })
      .moves_elements()
      .gradient([](Backprop& op) {
        const Output flat = reshape(op.grad(), int_vector(op.graph(), {-1}));
        return std::vector{Output(), apply("Sum", {flat, int_scalar(op.graph(), 0)})};
      });

  registry.op("ZerosLike")
      .measured_input("x: T")
      .output("y: T")
      .attr("T", kAllTypes)
      .shape(same_as_input)
      .lower([](Lowering& op) { return zeros(op.builder(), op.attr<DType>("T"), op.output_dims()); })
      .no_gradient();

  registry.op("OnesLike")
      .measured_input("x: T")
      .output("y: T")
      .attr("T", kPlainTypes)
      .shape(same_as_input)
      .lower([](Lowering& op) { return full(op.builder(), op.attr<DType>("T"), op.output_dims(), 1); })
      .no_gradient();

  registry.op("Range")
      .known_input("start: Tidx")
      .known_input("limit: Tidx")
      .known_input("delta: Tidx")
      .output("output: Tidx")
      .attr("Tidx", kFloatTypes | kIndexTypes, DType::kInt32)
      .shape(range_shape)
      .lower([](Lowering& op) {
        return cast(progression(op.input(0), widen(op.input(2)), op.output_dims()), op.attr<DType>("Tidx"));
      })
      .no_gradient();

  registry.op("LinSpace")
      .input("start: T")
      .input("stop: T")
      .known_input("num: Tidx")
      .output("output: T")
      .attr("T", kFloatTypes)
      .attr("Tidx", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        op.input(1).with_rank(0);
        const std::optional<int64_t> count = scalar_integer(op, 2);
        if (count.value_or(1) <= 0) throw invalid_argument("Requires num > 0: {}", *count);
        return Shape{count.value_or(kUnknown)};
      })
      .lower(lower_linspace)
      .no_gradient();

  registry.op("OneHot")
      .input("indices: TI")
      .known_input("depth: int32")
      .input("on_value: T")
      .input("off_value: T")
      .output("output: T")
      .attr("axis: int", int64_t{-1})
      .attr("T", kAllTypes)
      .attr("TI", kIndexTypes | DTypeSet{DType::kInt8, DType::kUInt8}, DType::kInt64)
      .shape(one_hot_shape)
      .lower(lower_one_hot)
      .no_gradient();

  registry.op("Empty")
      .known_input("shape: int32")
      .output("output: dtype")
      .attr("dtype", kPlainTypes | DTypeSet{DType::kString})
      .attr("init: bool", false)
      .shape([](const Inference& op) { return op.shape_value(0); })
      .lower([](Lowering& op) { return zeros(op.builder(), op.attr<DType>("dtype"), op.output_dims()); })
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
