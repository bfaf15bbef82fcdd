// One step of each optimizer. A rule gives the new value of the variable, and then that of each slot. Apply<Rule> runs
// it on the whole variable, and SparseApply<Rule> on the rows that have a gradient.
#include <algorithm>
#include <array>

#include "ops/array/distinct.h"
#include "ops/array/extents.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// What a rule works on, in the order of the dense op's inputs. Half precision is widened, and so rounded only once.
struct Step {
  const Lowering& op;
  std::vector<Value> values;

  template <size_t N>
  std::array<Value, N> operands() const {
    std::array<Value, N> result;
    std::copy_n(values.begin(), N, result.begin());
    return result;
  }
};

using Values = std::vector<Value>;

Value decayed(const Value& mean, const Value& x, const Value& decay) { return mean + (x - mean) * (1 - decay); }

// x, moved towards zero by `amount` but not past it.
Value shrunk(const Value& x, const Value& amount) { return x - minimum(maximum(x, -amount), amount); }

Values gradient_descent(const Step& step) {
  const auto [var, alpha, delta] = step.operands<3>();
  return {var - alpha * delta};
}

Values momentum(const Step& step) {
  const auto [var, accum, lr, grad, momentum] = step.operands<5>();
  const Value velocity = accum * momentum + grad;
  const Value direction = step.op.attr<bool>("use_nesterov") ? grad + velocity * momentum : velocity;
  return {var - lr * direction, velocity};
}

Values adam(const Step& step) {
  const auto [var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad] = step.operands<10>();
  const Value step_size = lr * sqrt(1 - beta2_power) / (1 - beta1_power);
  const Value mean = decayed(m, grad, beta1);
  const Value mean_square = decayed(v, grad * grad, beta2);
  const Value direction = step.op.attr<bool>("use_nesterov") ? grad * (1 - beta1) + mean * beta1 : mean;
  return {var - direction * step_size / (sqrt(mean_square) + epsilon), mean, mean_square};
}

Values adagrad(const Step& step) {
  const auto [var, accum, lr, grad] = step.operands<4>();
  const Value squares = step.op.attr<bool>("update_slots") ? accum + grad * grad : accum;
  return {var - grad * lr / sqrt(squares), squares};
}

Values adadelta(const Step& step) {
  const auto [var, accum, accum_update, lr, rho, epsilon, grad] = step.operands<7>();
  const Value mean_square = decayed(accum, grad * grad, rho);
  const Value update = sqrt(accum_update + epsilon) / sqrt(mean_square + epsilon) * grad;
  return {var - update * lr, mean_square, decayed(accum_update, update * update, rho)};
}

Values rms_prop(const Step& step) {
  const auto [var, ms, mom, lr, rho, momentum, epsilon, grad] = step.operands<8>();
  const Value mean_square = decayed(ms, grad * grad, rho);
  const Value velocity = mom * momentum + grad * lr / sqrt(mean_square + epsilon);
  return {var - velocity, mean_square, velocity};
}

Values centered_rms_prop(const Step& step) {
  const auto [var, mg, ms, mom, lr, rho, momentum, epsilon, grad] = step.operands<9>();
  const Value mean = decayed(mg, grad, rho);
  const Value mean_square = decayed(ms, grad * grad, rho);
  const Value velocity = mom * momentum + grad * lr / sqrt(mean_square - mean * mean + epsilon);
  return {var - velocity, mean, mean_square, velocity};
}

Value proximal_step(const Value& var, const Value& rate, const Value& l1, const Value& l2, const Value& grad) {
  return shrunk(var - rate * grad, rate * maximum(l1, 0)) / (1 + rate * l2);
}

Values proximal_gradient_descent(const Step& step) {
  const auto [var, alpha, l1, l2, grad] = step.operands<5>();
  return {proximal_step(var, alpha, l1, l2, grad)};
}

Values proximal_adagrad(const Step& step) {
  const auto [var, accum, lr, l1, l2, grad] = step.operands<6>();
  const Value squares = accum + grad * grad;
  return {proximal_step(var, lr / sqrt(squares), l1, l2, grad), squares};
}

Values adagrad_dual_averaging(const Step& step) {
  const auto [var, accum, squared_accum, grad, lr, l1, l2, global_step] = step.operands<8>();
  const Value count = cast(global_step, var.dtype());
  const Value total = accum + grad;
  const Value squares = squared_accum + grad * grad;
  return {-shrunk(total, maximum(l1, 0) * count) * lr / (l2 * count * lr + sqrt(squares)), total, squares};
}

// FtrlV2 has `l2_shrinkage` before the last input.
Values follow_the_regularized_leader(const Step& step) {
  const auto [var, accum, linear, grad, lr, l1, l2, l2_shrinkage] = step.operands<8>();
  const Value exponent = -step.values.back();
  check(lr > 0, "lr is not a positive scalar: {}", {lr});
  const Value squares = accum + grad * grad;
  const Value weight = pow(squares, exponent);
  const Value pulled = step.values.size() > 8 ? grad + 2 * l2_shrinkage * var : grad;
  const Value total = linear + pulled - (weight - pow(accum, exponent)) / lr * var;
  return {select(abs(total) <= l1, 0, -shrunk(total, l1) / (weight / lr + 2 * l2)), squares, total};
}

struct Rule {
  std::string name;
  Values (*formula)(const Step&);
  std::vector<std::string> slots;
  std::vector<std::string> others;  // The gradient, and scalars.
  std::optional<std::pair<std::string, bool>> flag = {};

  int state_count() const { return 1 + static_cast<int>(slots.size()); }

  // Its place among the op's inputs. A sparse op's indices come next.
  int gradient() const {
    const auto found = std::ranges::find_if(others, [](const auto& name) { return name == "grad" || name == "delta"; });
    return state_count() + static_cast<int>(found - others.begin());
  }
};

Shape updated_shape(const Rule& rule, bool is_sparse, const Inference& op) {
  const int gradient = rule.gradient();
  Shape var;
  for (int i = 0; i < op.input_count(); ++i) {
    if (i < rule.state_count()) {
      var = merge(var, op.input(i));
    } else if (i < gradient || i > gradient + (is_sparse ? 1 : 0)) {
      op.input(i).with_rank(0);
    }
  }
  if (!is_sparse) return merge(var, op.input(gradient));
  const Shape row = merge(trailing(var, 1), after_prefix(op.input(gradient), op.input(gradient + 1).with_rank(1)));
  return joined({leading(var, 1), row});
}

Values apply_rule(const Rule& rule, Step step) {
  for (Value& value : step.values) value = widen(value);
  Values state = rule.formula(step);
  for (Value& value : state) value = cast(value, step.op.attr<DType>("T"));
  return state;
}

Values apply_to_rows(const Rule& rule, const Lowering& op) {
  const int64_t row_count = op.input(0).dim(0);
  const Value indices = checked_indices(op.input(rule.gradient() + 1), row_count);
  // All rows step at once, so a row that came twice would lose one of its steps.
  check_distinct(indices, row_count, "indices holds {} twice; sum the gradients of each row first, as optimizers do",
                 Code::kUnimplemented);
  Values operands(op.inputs().begin(), op.inputs().end());
  operands.erase(operands.begin() + rule.gradient() + 1);
  for (int i = 0; i < rule.state_count(); ++i) operands[i] = gather(operands[i], indices, 0);
  Values state = apply_rule(rule, {op, operands});
  for (int i = 0; i < rule.state_count(); ++i) state[i] = scatter(Fn::kCopy, op.input(i), indices, state[i]);
  return state;
}

void define(OpRegistry& registry, const Rule& rule, bool is_sparse) {
  OpDef& def = registry.op((is_sparse ? "SparseApply" : "Apply") + rule.name);
  def.input("var: Ref(T)").output("out: Ref(T)").attr("T", kFloatTypes);
  for (const std::string& slot : rule.slots) def.input(slot + ": Ref(T)");
  for (const std::string& name : rule.others) {
    if (is_sparse && name == rule.others[rule.gradient() - rule.state_count()]) {
      def.input("grad: T").input("indices: Tindices").attr("Tindices", kIndexTypes);
    } else {
      def.input(name + (name == "global_step" ? ": int64" : ": T"));
    }
  }
  def.attr("use_locking: bool", false);
  if (rule.flag) def.attr(rule.flag->first + ": bool", rule.flag->second);
  def.shape([=](const Inference& op) { return updated_shape(rule, is_sparse, op); })
      .role(Role::kUpdate)
      .lower([=](Lowering& op) {
        return is_sparse ? apply_to_rows(rule, op) : apply_rule(rule, {op, {op.inputs().begin(), op.inputs().end()}});
      })
      .no_gradient();
}

void define_ops(OpRegistry& registry) {
  const auto dense = [&](const Rule& rule) { define(registry, rule, false); };
  const auto dense_and_sparse = [&](const Rule& rule) {
    define(registry, rule, false);
    define(registry, rule, true);
  };
  const std::pair<std::string, bool> nesterov("use_nesterov", false);
  const std::vector<std::string> rms_inputs = {"lr", "rho", "momentum", "epsilon", "grad"};

  dense({"GradientDescent", gradient_descent, {}, {"alpha", "delta"}});
  dense(
      {"Adam", adam, {"m", "v"}, {"beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon", "grad"}, nesterov});
  dense_and_sparse({"Momentum", momentum, {"accum"}, {"lr", "grad", "momentum"}, nesterov});
  dense_and_sparse({"Adagrad", adagrad, {"accum"}, {"lr", "grad"}, {{"update_slots", true}}});
  dense_and_sparse({"Adadelta", adadelta, {"accum", "accum_update"}, {"lr", "rho", "epsilon", "grad"}});
  dense_and_sparse({"RMSProp", rms_prop, {"ms", "mom"}, rms_inputs});
  dense_and_sparse({"CenteredRMSProp", centered_rms_prop, {"mg", "ms", "mom"}, rms_inputs});
  dense_and_sparse({"ProximalGradientDescent", proximal_gradient_descent, {}, {"alpha", "l1", "l2", "delta"}});
  dense_and_sparse({"ProximalAdagrad", proximal_adagrad, {"accum"}, {"lr", "l1", "l2", "grad"}});
  dense_and_sparse({"AdagradDA",
                    adagrad_dual_averaging,
                    {"gradient_accumulator", "gradient_squared_accumulator"},
                    {"grad", "lr", "l1", "l2", "global_step"}});
  dense_and_sparse(
      {"Ftrl", follow_the_regularized_leader, {"accum", "linear"}, {"grad", "lr", "l1", "l2", "lr_power"}});
  dense_and_sparse({"FtrlV2",
                    follow_the_regularized_leader,
                    {"accum", "linear"},
                    {"grad", "lr", "l1", "l2", "l2_shrinkage", "lr_power"}});
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
