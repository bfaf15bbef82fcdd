// One step of each optimizer. A rule gives the new value of the variable, and then that of each slot. Apply<Rule> runs
// it on the whole variable, and SparseApply<Rule> on the rows that have a gradient. Each also has a Resource form.
#include <algorithm>
#include <array>

#include "compiler/builder.h"
#include "compiler/distinct_rows.h"
#include "ops/array/distinct.h"
#include "ops/array/extents.h"
#include "ops/family.h"
#include "ops/state/variable_forms.h"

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

// Keras's velocity includes the learning rate.
Values keras_momentum(const Step& step) {
  const auto [var, accum, lr, grad, momentum] = step.operands<5>();
  const Value velocity = accum * momentum - grad * lr;
  return {var + (step.op.attr<bool>("use_nesterov") ? velocity * momentum - grad * lr : velocity), velocity};
}

Value unbiased_rate(const Value& lr, const Value& beta1_power, const Value& beta2_power) {
  return lr * sqrt(1 - beta2_power) / (1 - beta1_power);
}

Values adam(const Step& step) {
  const auto [var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad] = step.operands<10>();
  const Value step_size = unbiased_rate(lr, beta1_power, beta2_power);
  const Value mean = decayed(m, grad, beta1);
  const Value mean_square = decayed(v, grad * grad, beta2);
  const Value direction = step.op.attr<bool>("use_nesterov") ? grad * (1 - beta1) + mean * beta1 : mean;
  return {var - direction * step_size / (sqrt(mean_square) + epsilon), mean, mean_square};
}

Values amsgrad(const Step& step) {
  const auto [var, m, v, vhat, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad] = step.operands<11>();
  const Value mean = decayed(m, grad, beta1);
  const Value mean_square = decayed(v, grad * grad, beta2);
  const Value peak = maximum(vhat, mean_square);
  return {var - mean * unbiased_rate(lr, beta1_power, beta2_power) / (sqrt(peak) + epsilon), mean, mean_square, peak};
}

Values ada_max(const Step& step) {
  const auto [var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad] = step.operands<9>();
  const Value mean = decayed(m, grad, beta1);
  const Value peak = maximum(beta2 * v, abs(grad));
  return {var - lr / (1 - beta1_power) * (mean / (peak + epsilon)), mean, peak};
}

// These two step further where the gradient and its mean have one sign.
Value agreement(const Value& x, const Value& y) {
  const auto sign = [](const Value& z) { return cast(z > 0, z.dtype()) - cast(z < 0, z.dtype()); };
  return sign(x) * sign(y);
}

Values add_sign(const Step& step) {
  const auto [var, m, lr, alpha, sign_decay, beta, grad] = step.operands<7>();
  const Value mean = decayed(m, grad, beta);
  return {var - lr * (alpha + sign_decay * agreement(grad, mean)) * grad, mean};
}

Values power_sign(const Step& step) {
  const auto [var, m, lr, logbase, sign_decay, beta, grad] = step.operands<7>();
  const Value mean = decayed(m, grad, beta);
  return {var - lr * exp(logbase * sign_decay * agreement(grad, mean)) * grad, mean};
}

// AdagradV2 has `epsilon` before the gradient.
Values adagrad(const Step& step) {
  const auto [var, accum, lr, epsilon] = step.operands<4>();
  const Value& grad = step.values.back();
  const Value squares = step.op.attr<bool>("update_slots") ? accum + grad * grad : accum;
  return {var - grad * lr / (step.values.size() > 4 ? sqrt(squares) + epsilon : sqrt(squares)), squares};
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
  const bool is_scaled = step.op.attr<bool>("multiply_linear_by_lr");
  check(is_scaled ? lr >= 0 : lr > 0, "lr is not a positive scalar: {}", {lr});
  const Value squares = accum + grad * grad;
  ir::Builder& builder = exponent.builder();
  const bool is_root = builder.is_static(exponent) && builder.evaluate(exponent).number() == 0.5;  // It is by default.
  const auto power = [&](const Value& x) { return is_root ? sqrt(x) : pow(x, exponent); };
  const Value weight = power(squares);
  const Value pulled = step.values.size() > 8 ? grad + 2 * l2_shrinkage * var : grad;
  const auto scaled = [&, lr = lr](const Value& x) { return is_scaled ? x * lr : x; };
  const auto over_lr = [&, lr = lr](const Value& x) { return is_scaled ? x : x / lr; };
  const Value total = linear + scaled(pulled) - over_lr(weight - power(accum)) * var;
  const Value bound = scaled(l1);
  return {select(abs(total) <= bound, 0, -shrunk(total, bound) / (over_lr(weight) + scaled(2 * l2))), squares, total};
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
  for (int i = 0; i < rule.state_count(); ++i) state[i] = replace_distinct_rows(op.input(i), indices, state[i]);
  return state;
}

void define(OpRegistry& registry, const Rule& rule, bool is_sparse, VariableForm form) {
  OpDef& def = registry.op(fmt::format("{}{}Apply{}", form == VariableForm::kResource ? "Resource" : "",
                                       is_sparse ? "Sparse" : "", rule.name));
  def.input(variable_arg(form, "var")).attr("T", kFloatTypes);
  for (const std::string& slot : rule.slots) def.input(variable_arg(form, slot));
  for (const std::string& name : rule.others) {
    if (is_sparse && name == rule.others[rule.gradient() - rule.state_count()]) {
      def.input("grad: T").input("indices: Tindices").attr("Tindices", kIndexTypes);
    } else {
      def.input(name + (name == "global_step" ? ": int64" : ": T"));
    }
  }
  def.attr("use_locking: bool", false);
  if (rule.flag) def.attr(rule.flag->first + ": bool", rule.flag->second);
  const auto shape = [=](const Inference& op) { return updated_shape(rule, is_sparse, op); };
  as_update(def, form, shape, "out").lower([=](Lowering& op) {
    return is_sparse ? apply_to_rows(rule, op) : apply_rule(rule, {op, {op.inputs().begin(), op.inputs().end()}});
  });
}

void define_ops(OpRegistry& registry) {
  using enum VariableForm;
  const auto dense = [&](const Rule& rule) {
    for (const VariableForm form : {kReference, kResource}) define(registry, rule, false, form);
  };
  const auto dense_and_sparse = [&](const Rule& rule) {
    dense(rule);
    for (const VariableForm form : {kReference, kResource}) define(registry, rule, true, form);
  };
  const std::pair<std::string, bool> update_slots("update_slots", true);
  const std::pair<std::string, bool> scaled_linear("multiply_linear_by_lr", false);
  const std::vector<std::string> adam_inputs = {"beta1_power", "beta2_power", "lr",  "beta1",
                                                "beta2",       "epsilon",     "grad"};
  const std::pair<std::string, bool> nesterov("use_nesterov", false);
  const std::vector<std::string> rms_inputs = {"lr", "rho", "momentum", "epsilon", "grad"};

  dense({"GradientDescent", gradient_descent, {}, {"alpha", "delta"}});
  dense({"Adam", adam, {"m", "v"}, adam_inputs, nesterov});
  dense({"AdaMax", ada_max, {"m", "v"}, {"beta1_power", "lr", "beta1", "beta2", "epsilon", "grad"}});
  dense({"AddSign", add_sign, {"m"}, {"lr", "alpha", "sign_decay", "beta", "grad"}});
  dense({"PowerSign", power_sign, {"m"}, {"lr", "logbase", "sign_decay", "beta", "grad"}});
  dense_and_sparse({"Momentum", momentum, {"accum"}, {"lr", "grad", "momentum"}, nesterov});
  dense_and_sparse({"Adagrad", adagrad, {"accum"}, {"lr", "grad"}, update_slots});
  dense_and_sparse({"AdagradV2", adagrad, {"accum"}, {"lr", "epsilon", "grad"}, update_slots});
  dense_and_sparse({"Adadelta", adadelta, {"accum", "accum_update"}, {"lr", "rho", "epsilon", "grad"}});
  dense_and_sparse({"RMSProp", rms_prop, {"ms", "mom"}, rms_inputs});
  dense_and_sparse({"CenteredRMSProp", centered_rms_prop, {"mg", "ms", "mom"}, rms_inputs});
  dense_and_sparse({"ProximalGradientDescent", proximal_gradient_descent, {}, {"alpha", "l1", "l2", "delta"}});
  dense_and_sparse({"ProximalAdagrad", proximal_adagrad, {"accum"}, {"lr", "l1", "l2", "grad"}});
  dense_and_sparse({"AdagradDA",
                    adagrad_dual_averaging,
                    {"gradient_accumulator", "gradient_squared_accumulator"},
                    {"grad", "lr", "l1", "l2", "global_step"}});
  dense_and_sparse({"Ftrl",
                    follow_the_regularized_leader,
                    {"accum", "linear"},
                    {"grad", "lr", "l1", "l2", "lr_power"},
                    scaled_linear});
  dense_and_sparse({"FtrlV2",
                    follow_the_regularized_leader,
                    {"accum", "linear"},
                    {"grad", "lr", "l1", "l2", "l2_shrinkage", "lr_power"},
                    scaled_linear});

  // Keras came after reference variables.
  define(registry, {"AdamWithAmsgrad", amsgrad, {"m", "v", "vhat"}, adam_inputs}, false, kResource);
  const Rule keras{"KerasMomentum", keras_momentum, {"accum"}, {"lr", "grad", "momentum"}, nesterov};
  for (const bool is_sparse : {false, true}) define(registry, keras, is_sparse, kResource);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
