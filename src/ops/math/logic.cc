// Ops that give or take booleans: tests, comparisons, connectives and selection.
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

void define_tests(OpRegistry& registry) {
  const auto test = [&](const std::string& name, Value (*holds)(const Value&)) {
    registry.op(name)
        .input("x: T")
        .output("y: bool")
        .attr("T", kFloatTypes)
        .shape(same_as_input)
        .lower([holds](Lowering& op) { return holds(op.input(0)); })
        .no_gradient();
  };
  test("IsNan", is_nan);
  test("IsFinite", is_finite);
  test("IsInf", [](const Value& x) { return equal(abs(x), kInfinity); });
}

bool broadcasts(const Shape& a, const Shape& b) {
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) return false;
  }
  return true;
}

// Unless it is an error, arrays that do not broadcast are unequal, and the answer is a scalar.
Shape equality_shape(const Inference& op) {
  if (op.attr<bool>("incompatible_shape_error")) return broadcast_inputs(op);
  if (!op.input(0).is_known() || !op.input(1).is_known()) return {};
  return broadcasts(op.input(0), op.input(1)) ? broadcast_inputs(op) : Shape::scalar();
}

void define_comparisons(OpRegistry& registry) {
  const auto comparison = [&](const std::string& name, DTypeSet types) -> OpDef& {
    return registry.op(name).input("x: T").input("y: T").output("z: bool").attr("T", types).no_gradient();
  };

  const auto ordering = [&](const std::string& name, Fn fn, int left) {
    comparison(name, kRealTypes).shape(broadcast_inputs).lower([=](Lowering& op) {
      return map(fn, op.input(left), op.input(1 - left));
    });
  };
  ordering("Less", Fn::kLess, 0);
  ordering("LessEqual", Fn::kLessEqual, 0);
  ordering("Greater", Fn::kLess, 1);
  ordering("GreaterEqual", Fn::kLessEqual, 1);

  const auto equality = [&](const std::string& name, Fn fn) {
    comparison(name, kPlainTypes | DTypeSet{DType::kString})
        .attr("incompatible_shape_error: bool", true)
        .shape(equality_shape)
        .lower([fn](Lowering& op) {
          if (broadcasts(op.input(0).dims(), op.input(1).dims())) return map(fn, op.input(0), op.input(1));
          return constant(op.builder(), Tensor::scalar(fn == Fn::kNotEqual));
        });
  };
  equality("Equal", Fn::kEqual);
  equality("NotEqual", Fn::kNotEqual);

  comparison("ApproximateEqual", kFloatTypes)
      .attr("tolerance: float", 1e-5)
      .shape(merge_inputs)
      .lower([](Lowering& op) { return abs(op.input(0) - op.input(1)) < op.attr<float>("tolerance"); });
}

void define_connectives(OpRegistry& registry) {
  registry.op("LogicalNot")
      .input("x: bool")
      .output("y: bool")
      .shape(same_as_input)
      .lower([](Lowering& op) { return ~op.input(0); })
      .no_gradient();

  const auto connective = [&](const std::string& name, Fn fn) {
    registry.op(name)
        .input("x: bool")
        .input("y: bool")
        .output("z: bool")
        .shape(broadcast_inputs)
        .lower([fn](Lowering& op) { return map(fn, op.input(0), op.input(1)); })
        .no_gradient();
  };
  connective("LogicalAnd", Fn::kAnd);
  connective("LogicalOr", Fn::kOr);
}

// Select's condition chooses whole arrays if it is a scalar, rows if it is a vector, and otherwise elements.
Shape select_shape(const Inference& op) {
  const Shape& condition = op.input(0);
  Shape shape = merge(op.input(1), op.input(2));
  if (condition.rank() > 1) return merge(shape, condition);
  if (condition.rank() < 1 || !shape.has_rank()) return shape;
  Dims dims = shape.with_rank_at_least(1).dims();
  dims[0] = merge(dims[0], condition[0]);
  return dims;
}

void define_selections(OpRegistry& registry) {
  const auto selection = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("condition: bool")
        .input("t: T")
        .input("e: T")
        .output("output: T")
        .attr("T", kAllTypes);
  };

  selection("Select")
      .shape(select_shape)
      .lower([](Lowering& op) {
        Dims dims = op.input(0).dims();
        dims.resize(op.input(1).rank(), 1);
        return select(reshape(op.input(0), dims), op.input(1), op.input(2));
      })
      .gradient(partials({
          nullptr,
          [](Backprop& op) { return apply("Select", {op.input(0), op.grad(), zeros_like(op.grad())}); },
          [](Backprop& op) { return apply("Select", {op.input(0), zeros_like(op.grad()), op.grad()}); },
      }));

  selection("SelectV2")
      .shape([](const Inference& op) { return broadcast(op.input(0), broadcast(op.input(1), op.input(2))); })
      .lower([](Lowering& op) { return select(op.input(0), op.input(1), op.input(2)); })
      .gradient(broadcast_partials({
          nullptr,
          [](Backprop& op) { return where(op.input(0), op.grad(), 0); },
          [](Backprop& op) { return where(op.input(0), 0, op.grad()); },
      }));
}

void define_ops(OpRegistry& registry) {
  define_tests(registry);
  define_comparisons(registry);
  define_connectives(registry);
  define_selections(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
