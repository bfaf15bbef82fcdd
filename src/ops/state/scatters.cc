// Updates of some rows of a variable. A row that is named twice is updated twice, in order.
#include "ops/array/coordinates.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Shape scattered_shape(const Inference& op) {
  const Shape& updates = op.input(2);
  const Shape rows = joined({op.input(1), trailing(op.input(0), 1)});
  if (updates.rank() != 0 && !updates.is_compatible_with(rows)) {
    throw invalid_argument("updates must be a scalar, or have shape indices.shape + ref.shape[1:] = {}, but has {}",
                           to_string(rows), to_string(updates));
  }
  return op.input(0);
}

Value scatter_rows(Lowering& op, Fn fn, const Value& updates) {
  const Value& ref = op.input(0);
  return scatter(fn, ref, checked_indices(op.input(1), ref.dim(0)), updates);
}

// Each row is divided once, by the product of all its divisors.
Value lower_scatter_div(Lowering& op) {
  const Value& ref = op.input(0);
  const Value& updates = op.input(2);
  if (kIntegerTypes.contains(ref.dtype())) check(not_equal(updates, 0), "updates must not contain 0");
  const DType wide = kFloatTypes.contains(ref.dtype()) ? DType::kFloat64 : ref.dtype();
  const Value rows = checked_indices(op.input(1), ref.dim(0));
  const Value ones =
      scatter(Fn::kCopy, undefined(op.builder(), wide, ref.dims()), rows, full(op.builder(), wide, {}, 1));
  const Value divisors = gather(scatter(Fn::kMul, ones, rows, cast(updates, wide)), rows, 0);
  return scatter(Fn::kCopy, ref, rows, cast(cast(gather(ref, rows, 0), wide) / divisors, ref.dtype()));
}

void define_ops(OpRegistry& registry) {
  const auto scatter_op = [&](const std::string& name, DTypeSet dtypes, Fn fn) -> OpDef& {
    return registry.op(name)
        .input("ref: Ref(T)")
        .input("indices: Tindices")
        .input("updates: T")
        .output("output_ref: Ref(T)")
        .attr("T", dtypes)
        .attr("Tindices", kIndexTypes)
        .attr("use_locking: bool", fn == Fn::kCopy)
        .shape(scattered_shape)
        .role(Role::kUpdate)
        .lower([fn](Lowering& op) { return scatter_rows(op, fn, op.input(2)); })
        .no_gradient();
  };
  scatter_op("ScatterUpdate", kAllTypes, Fn::kCopy);
  scatter_op("ScatterAdd", kNumberTypes, Fn::kAdd);
  scatter_op("ScatterSub", kNumberTypes, Fn::kAdd).lower([](Lowering& op) {
    return scatter_rows(op, Fn::kAdd, -op.input(2));
  });
  scatter_op("ScatterMul", kNumberTypes, Fn::kMul);
  scatter_op("ScatterMin", kRealTypes, Fn::kMin);
  scatter_op("ScatterMax", kRealTypes, Fn::kMax);
  scatter_op("ScatterDiv", kNumberTypes, Fn::kMul).lower(lower_scatter_div);

  const auto nd_op = [&](const std::string& name, DTypeSet dtypes, Fn fn, bool negates) {
    scatter_op(name, dtypes, fn).shape(nd_updated_shape).lower([fn, negates](Lowering& op) {
      return scatter_nd(fn, op.input(0), op.input(1), negates ? -op.input(2) : op.input(2));
    });
  };
  nd_op("ScatterNdUpdate", kAllTypes, Fn::kCopy, false);
  nd_op("ScatterNdAdd", kNumberTypes, Fn::kAdd, false);
  nd_op("ScatterNdSub", kNumberTypes, Fn::kAdd, true);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
