#include "ops/math/elementwise.h"

#include <algorithm>
#include <optional>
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

// The gradient of an analytic f is g * conj(f'), which is conj(conj(g) * f'). This gives a rule conj(g),
// for an op with one output.
class ConjugatedBackprop final : public Backprop {
 public:
  explicit ConjugatedBackprop(Backprop& op) : Backprop(op.node()), op_(op), gradient_(conjugate(op.grad())) {}

  Output input(int index) const override { return op_.input(index); }
  Output output(int index) const override { return op_.output(index); }
  Output grad(int /*index*/) override { return gradient_.values; }
  const Gradient& raw_grad(int /*index*/) const override { return gradient_; }
  bool needs(int index) const override { return op_.needs(index); }

 private:
  Backprop& op_;
  Gradient gradient_;
};

std::vector<Output> needed_partials(Backprop& op, const std::vector<Partial>& rules) {
  std::optional<ConjugatedBackprop> conjugated;
  Backprop& seen = kComplexTypes.contains(op.output().dtype()) ? conjugated.emplace(op) : op;
  std::vector<Output> gradients(rules.size());
  for (int i = 0; i < std::ssize(rules); ++i) {
    if (rules[i] != nullptr && op.needs(i)) gradients[i] = conjugate(rules[i](seen));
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

Value conjugate(const Value& x) {
  if (!kComplexTypes.contains(x.dtype())) return x;
  const Value real = cast(cast(x, DType::kFloat64), x.dtype());
  return real - (x - real);
}

Output conjugate(Output x) { return x && kComplexTypes.contains(x.dtype()) ? apply("Conj", {x}) : x; }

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

std::vector<int64_t> broadcast_positions(const Dims& from, const Dims& to) {
  Dims strides = row_major_strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return ir::Layout{to, strides}.positions();
}

Output sum_over_broadcast(Output gradient, Output operand) {
  const Output shape = shape_of(operand);
  return reshape(apply("Sum", {gradient, apply("BroadcastGradientArgs", {shape, shape_of(gradient)})}), shape);
}

}  // namespace tensormill::ops
