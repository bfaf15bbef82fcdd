// Running sums and products along an axis.
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

// x, moved `distance` places in the direction of the scan, with `filler` behind it.
Value shifted(const Value& x, int axis, int64_t distance, bool reverse, int filler) {
  const Dims none(x.rank(), 0);
  Dims gap = none;
  gap[axis] = distance;
  Dims extents = x.dims();
  extents[axis] -= distance;
  return reverse ? pad(slice(x, gap, extents), none, gap, filler) : pad(slice(x, none, extents), gap, none, filler);
}

// Each pass doubles the span that an element covers. So the passes are few and parallel, and errors grow as in a tree.
Value lower_scan(Lowering& op, Fn fn) {
  Value x = widen(op.input(0));
  if (x.size() == 0) return op.input(0);
  const int axis = normalize_axis(op.integers(1).front(), x.rank());
  const bool reverse = op.attr<bool>("reverse");
  const int identity = fn == Fn::kMul ? 1 : 0;
  if (op.attr<bool>("exclusive")) x = shifted(x, axis, 1, reverse, identity);
  for (int64_t span = 1; span < x.dim(axis); span *= 2) x = map(fn, x, shifted(x, axis, span, reverse, identity));
  return cast(x, op.input(0).dtype());
}

// For each element, the sum of `terms` over the outputs that it goes into.
Output sum_over_uses(Backprop& op, Output terms) {
  return apply("Cumsum", {terms, op.input(1)},
               {{"exclusive", op.attr<bool>("exclusive")}, {"reverse", !op.attr<bool>("reverse")}});
}

// An element can be divided out of its products unless it is zero. Only the first zero has a derivative, and setting it
// to 1 leaves it out just as well.
Output running_product_gradient(Backprop& op) {
  const Output x = op.input(0);
  const Output is_zero = apply_binary("Equal", x, 0);
  const Output zeros_so_far =
      apply("Cumsum", {cast(is_zero, DType::kInt32), op.input(1)}, {{"reverse", op.attr<bool>("reverse")}});
  const Output is_first_zero = apply("LogicalAnd", {is_zero, apply_binary("Equal", zeros_so_far, 1)});
  const Output without_it = apply("Cumprod", {where(is_first_zero, 1, x), op.input(1)},
                                  {{"exclusive", op.attr<bool>("exclusive")}, {"reverse", op.attr<bool>("reverse")}});
  return where(is_first_zero, sum_over_uses(op, op.grad() * without_it),
               apply("DivNoNan", {sum_over_uses(op, op.grad() * op.output()), x}));
}

void define_ops(OpRegistry& registry) {
  const auto scan = [&](const std::string& name, Fn fn) -> OpDef& {
    return registry.op(name)
        .input("x: T")
        .known_input("axis: Tidx")
        .output("out: T")
        .attr("exclusive: bool", false)
        .attr("reverse: bool", false)
        .attr("T", kNumberTypes)
        .attr("Tidx", kIndexTypes, DType::kInt32)
        .shape([](const Inference& op) {
          op.input(1).with_rank(0);
          const std::optional<Dims> axis = op.integers(1);
          if (axis && op.input(0).has_rank()) normalize_axis(axis->front(), op.input(0).rank());
          return op.input(0);
        })
        .lower([fn](Lowering& op) { return lower_scan(op, fn); });
  };
  scan("Cumsum", Fn::kAdd).gradient([](Backprop& op) { return sum_over_uses(op, op.grad()); });
  scan("Cumprod", Fn::kMul).gradient(partials({running_product_gradient}));
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
