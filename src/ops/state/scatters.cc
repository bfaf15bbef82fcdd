// Updates of some rows of a variable. A row that is named twice is updated twice, in order.
#include "ops/array/coordinates.h"
#include "ops/family.h"
#include "ops/state/variable_forms.h"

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

void define_scatters(OpRegistry& registry, VariableForm form) {
  const bool is_resource = form == VariableForm::kResource;
  const auto scatter_op = [&](const std::string& name, const std::string& variable, const std::string& type,
                              DTypeSet dtypes, OpDef::ShapeRule rule) -> OpDef& {
    OpDef& op = registry.op((is_resource ? "ResourceScatter" : "Scatter") + name);
    op.input(variable_arg(form, variable, type)).input("indices: Tindices").input("updates: " + type);
    return as_update(op.attr(type, dtypes).attr("Tindices", kIndexTypes), form, std::move(rule));
  };
  const auto rows_op = [&](const std::string& name, DTypeSet dtypes, Fn fn) -> OpDef& {
    OpDef& op = is_resource
                    ? scatter_op(name, "resource", "dtype", dtypes, scattered_shape)
                    : scatter_op(name, "ref", "T", dtypes, scattered_shape).attr("use_locking: bool", fn == Fn::kCopy);
    return op.lower([fn](Lowering& op) { return scatter_rows(op, fn, op.input(2)); });
  };
  rows_op("Update", kAllTypes, Fn::kCopy);
  rows_op("Add", kNumberTypes, Fn::kAdd);
  rows_op("Sub", kNumberTypes, Fn::kAdd).lower([](Lowering& op) { return scatter_rows(op, Fn::kAdd, -op.input(2)); });
  rows_op("Mul", kNumberTypes, Fn::kMul);
  rows_op("Min", kRealTypes, Fn::kMin);
  rows_op("Max", kRealTypes, Fn::kMax);
  rows_op("Div", kNumberTypes, Fn::kMul).lower(lower_scatter_div);

  const auto nd_op = [&](const std::string& name, DTypeSet dtypes, Fn fn, bool negates = false) {
    scatter_op(name, "ref", "T", dtypes, nd_updated_shape)
        .attr("use_locking: bool", is_resource || fn == Fn::kCopy)
        .lower([fn, negates](Lowering& op) {
          return scatter_nd(fn, op.input(0), op.input(1), negates ? -op.input(2) : op.input(2));
        });
  };
  nd_op("NdUpdate", kAllTypes, Fn::kCopy);
  nd_op("NdAdd", kNumberTypes, Fn::kAdd);
  nd_op("NdSub", kNumberTypes, Fn::kAdd, true);
  nd_op("NdMin", kRealTypes, Fn::kMin);
  nd_op("NdMax", kRealTypes, Fn::kMax);
}

void define_ops(OpRegistry& registry) {
  define_scatters(registry, VariableForm::kReference);
  define_scatters(registry, VariableForm::kResource);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
