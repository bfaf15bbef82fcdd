#include "ops/math/elementwise.h"

#include <algorithm>
#include <utility>

namespace tensormill::ops {
namespace {

// Whether static shapes rule out that broadcasting against `other` stretches `shape`.
bool never_stretched(const Shape& shape, const Shape& other) {
  if (other.rank() == 0) return true;
  if (!shape.has_rank() || !other.has_rank() || shape.rank() < other.rank()) return false;
  for (int axis = -other.rank(); axis < 0; ++axis) {
    if (other[axis] != 1 && (shape[axis] == 1 || shape[axis] == kUnknown)) return false;
  }
  return true;
}

bool may_be_stretched(const Node& node, Output operand) {
  return !std::ranges::all_of(
      node.inputs(), [&](Output other) { return other == operand || never_stretched(operand.shape(), other.shape()); });
}

std::vector<Output> needed_partials(Backprop& op, const std::vector<Partial>& rules) {
  if (kComplexTypes.contains(op.grad().dtype())) throw unimplemented("{} has no complex gradient", op.node().type());
  std::vector<Output> gradients(rules.size());
  for (int i = 0; i < std::ssize(rules); ++i) {
    if (rules[i] != nullptr && op.needs(i)) gradients[i] = rules[i](op);
  }
  return gradients;
}

}  // namespace

OpDef::LoweringRule formula(Value (*of)(const Value&)) {
  return [of](Lowering& op) { return cast(of(widen(op.input(0))), op.input(0).dtype()); };
}

OpDef::LoweringRule formula(Value (*of)(const Value&, const Value&)) {
  return [of](Lowering& op) { return cast(of(widen(op.input(0)), widen(op.input(1))), op.input(0).dtype()); };
}

Output where(Output condition, Term x, Term y) {
  return apply("SelectV2", {condition, x.output ? x.output : scalar_like(y.output, x.number),
                            y.output ? y.output : scalar_like(x.output, y.number)});
}

OpDef::GradientRule partials(std::vector<Partial> rules) {
  return [rules = std::move(rules)](Backprop& op) { return needed_partials(op, rules); };
}

OpDef::GradientRule broadcast_partials(std::vector<Partial> rules) {
  return [rules = std::move(rules)](Backprop& op) {
    std::vector<Output> gradients = needed_partials(op, rules);
    for (int i = 0; i < std::ssize(gradients); ++i) {
      if (gradients[i] && may_be_stretched(op.node(), op.node().input(i))) {
        gradients[i] = sum_over_broadcast(gradients[i], op.input(i));
      }
    }
    return gradients;
  };
}

Output sum_over_broadcast(Output gradient, Output operand) {
  const Output shape = shape_of(operand);
  return reshape(apply("Sum", {gradient, apply("BroadcastGradientArgs", {shape, shape_of(gradient)})}), shape);
}

}  // namespace tensormill::ops
