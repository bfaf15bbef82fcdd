// One step of each optimizer. A lowering gives the new value of the variable, and then that of each slot.
#include <algorithm>
#include <array>

#include "ops/array/distinct.h"
#include "ops/array/extents.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// The shape that the inputs at `arrays` share. All other inputs must be scalars.
Shape common_shape(const Inference& op, std::initializer_list<int> arrays) {
  Shape shape;
  for (int i = 0; i < op.input_count(); ++i) {
    if (std::ranges::find(arrays, i) != arrays.end()) {
      shape = merge(shape, op.input(i));
    } else {
      op.input(i).with_rank(0);
    }
  }
  return shape;
}

// A step in half precision is computed in float32, and rounded once.
template <size_t N>
std::array<Value, N> wide_inputs(const Lowering& op) {
  std::array<Value, N> inputs;
  std::ranges::transform(op.inputs(), inputs.begin(), ir::widen);
  return inputs;
}

std::vector<Value> rounded(const Lowering& op, std::vector<Value> values) {
  for (Value& value : values) value = cast(value, op.attr<DType>("T"));
  return values;
}

std::vector<Value> lower_gradient_descent(Lowering& op) {
  const auto [var, alpha, delta] = wide_inputs<3>(op);
  return rounded(op, {var - alpha * delta});
}

std::vector<Value> momentum_step(const Lowering& op, const Value& var, const Value& accum, const Value& lr,
                                 const Value& grad, const Value& momentum) {
  const Value velocity = accum * momentum + grad;
  const Value direction = op.attr<bool>("use_nesterov") ? grad + velocity * momentum : velocity;
  return rounded(op, {var - lr * direction, velocity});
}

std::vector<Value> lower_momentum(Lowering& op) {
  const auto [var, accum, lr, grad, momentum] = wide_inputs<5>(op);
  return momentum_step(op, var, accum, lr, grad, momentum);
}

Shape sparse_momentum_shape(const Inference& op) {
  op.input(2).with_rank(0);
  op.input(5).with_rank(0);
  const Shape var = merge(op.input(0), op.input(1));
  const Shape row = merge(trailing(var, 1), after_prefix(op.input(3), op.input(4).with_rank(1)));
  return joined({leading(var, 1), row});
}

std::vector<Value> lower_sparse_momentum(Lowering& op) {
  const Value& var = op.input(0);
  const Value& accum = op.input(1);
  const Value indices = checked_indices(op.input(4), var.dim(0));
  // All rows step at once, so a row that came twice would lose one of its steps.
  check_distinct(indices, var.dim(0), "indices holds {} twice; sum the gradients of each row first, as optimizers do",
                 Code::kUnimplemented);
  const std::vector<Value> rows = momentum_step(op, widen(gather(var, indices, 0)), widen(gather(accum, indices, 0)),
                                                widen(op.input(2)), widen(op.input(3)), widen(op.input(5)));
  return {scatter(Fn::kCopy, var, indices, rows[0]), scatter(Fn::kCopy, accum, indices, rows[1])};
}

std::vector<Value> lower_adam(Lowering& op) {
  const auto [var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad] = wide_inputs<10>(op);
  const Value step_size = lr * sqrt(1 - beta2_power) / (1 - beta1_power);
  const Value mean = m + (grad - m) * (1 - beta1);
  const Value mean_square = v + (grad * grad - v) * (1 - beta2);
  const Value direction = op.attr<bool>("use_nesterov") ? grad * (1 - beta1) + mean * beta1 : mean;
  return rounded(op, {var - direction * step_size / (sqrt(mean_square) + epsilon), mean, mean_square});
}

void define_ops(OpRegistry& registry) {
  const auto optimizer = [&](const std::string& name, std::initializer_list<std::string_view> inputs) -> OpDef& {
    OpDef& op = registry.op(name).input("var: Ref(T)").output("out: Ref(T)").attr("T", kFloatTypes);
    for (const std::string_view input : inputs) op.input(input);
    return op.role(Role::kUpdate).no_gradient();
  };

  optimizer("ApplyGradientDescent", {"alpha: T", "delta: T"})
      .attr("use_locking: bool", false)
      .shape([](const Inference& op) { return common_shape(op, {0, 2}); })
      .lower(lower_gradient_descent);

  optimizer("ApplyMomentum", {"accum: Ref(T)", "lr: T", "grad: T", "momentum: T"})
      .attr("use_locking: bool", false)
      .attr("use_nesterov: bool", false)
      .shape([](const Inference& op) { return common_shape(op, {0, 1, 3}); })
      .lower(lower_momentum);

  optimizer("SparseApplyMomentum", {"accum: Ref(T)", "lr: T", "grad: T", "indices: Tindices", "momentum: T"})
      .attr("Tindices", kIndexTypes)
      .attr("use_locking: bool", false)
      .attr("use_nesterov: bool", false)
      .shape(sparse_momentum_shape)
      .lower(lower_sparse_momentum);

  optimizer("ApplyAdam", {"m: Ref(T)", "v: Ref(T)", "beta1_power: T", "beta2_power: T", "lr: T", "beta1: T", "beta2: T",
                          "epsilon: T", "grad: T"})
      .attr("use_locking: bool", false)
      .attr("use_nesterov: bool", false)
      .shape([](const Inference& op) { return common_shape(op, {0, 1, 2, 9}); })
      .lower(lower_adam);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
