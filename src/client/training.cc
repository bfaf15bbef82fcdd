#include "client/training.h"

#include <algorithm>

#include "client/graph.h"
#include "graph/gradient_sums.h"
#include "graph/gradients.h"

namespace tensormill::client {
namespace {

std::vector<Gradient> differentiate(Output y, const std::vector<Output>& xs) {
  if (!y || std::ranges::count(xs, Output()) > 0) throw invalid_argument("Cannot differentiate with an empty Output");
  return tensormill::gradients({&y, 1}, xs);
}

tensormill::Graph& graph_of(const std::vector<Update>& updates) {
  if (updates.empty()) throw invalid_argument("There are no gradients to apply");
  return updates.front().variable.graph();
}

Output scalar_for(const Variable& variable, const Term& term) {
  return term.output ? cast(term.output, variable.dtype()) : scalar_like(variable, term.number);
}

// "w/Adam", "w/Adam_1" and so on, whatever the thread's name scope.
Variable slot(const Variable& variable, const std::string& optimizer, double initial_value = 0) {
  const NameScope beside(variable.graph(), variable.node->name() + '/');
  return {variable.graph(),
          optimizer,
          variable.shape().dims(),
          filled(initial_value),
          {.dtype = variable.dtype(), .trainable = false}};
}

// Adds Apply<rule>, or else SparseApply<rule> with the gradients of each row summed. The gradient goes between the two
// lists of inputs.
Output apply_rule(const std::string& rule, std::vector<Output> inputs, const Gradient& gradient,
                  const std::vector<Output>& last_inputs = {}, Attrs attrs = {}) {
  if (gradient.is_sparse()) {
    const std::vector<Output> rows = apply_all("Unique", {gradient.indices});
    inputs.push_back(apply("UnsortedSegmentSum", {gradient.values, rows[1], apply("Size", {rows[0]})}));
    inputs.push_back(rows[0]);
  } else {
    inputs.push_back(gradient.values);
  }
  inputs.insert(inputs.end(), last_inputs.begin(), last_inputs.end());
  return tensormill::apply((gradient.is_sparse() ? "SparseApply" : "Apply") + rule, std::move(inputs),
                           std::move(attrs));
}

Node* step_each(const std::vector<Update>& updates, const std::string& name,
                const std::function<Output(const Variable&, const Gradient&)>& step) {
  const NameScope scope(graph_of(updates), name);
  std::vector<Fetch> steps;
  for (const auto& [variable, gradient] : updates) {
    if (!gradient) throw invalid_argument("The gradient of '{}' is empty", variable.node->name());
    steps.emplace_back(step(variable, gradient));
  }
  return group(steps, graph_of(updates).scope().prefix);
}

}  // namespace

std::vector<Output> gradients(Output y, const std::vector<Output>& xs) {
  std::vector<Output> result;
  for (const Gradient& gradient : differentiate(y, xs)) {
    if (!gradient) throw invalid_argument("No gradient leads from '{}' to '{}'", y.name(), xs[result.size()].name());
    result.push_back(dense(gradient));
  }
  return result;
}

std::vector<Update> compute_gradients(Output loss, const std::vector<Variable>& variables) {
  if (!loss) throw invalid_argument("The loss is an empty Output");
  const std::vector<Variable> candidates = variables.empty() ? trainable_variables(loss.graph()) : variables;
  const std::vector<Gradient> found = differentiate(loss, {candidates.begin(), candidates.end()});
  std::vector<Update> updates;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (found[i]) updates.push_back({candidates[i], found[i]});
  }
  if (updates.empty()) throw invalid_argument("No gradient leads from '{}' to any variable", loss.name());
  return updates;
}

Node* GradientDescent::operator()(const std::vector<Update>& updates) const {
  return step_each(updates, "GradientDescent", [&](const Variable& variable, const Gradient& gradient) {
    const Output rate = scalar_for(variable, learning_rate);
    if (gradient.is_sparse()) return apply("ScatterSub", {variable, gradient.indices, gradient.values * rate});
    return apply_rule("GradientDescent", {variable, rate}, gradient);
  });
}

Node* Momentum::operator()(const std::vector<Update>& updates) const {
  return step_each(updates, "Momentum", [&](const Variable& variable, const Gradient& gradient) {
    return apply_rule("Momentum", {variable, slot(variable, "Momentum"), scalar_for(variable, learning_rate)}, gradient,
                      {scalar_for(variable, momentum)}, {{"use_nesterov", use_nesterov}});
  });
}

Node* Adagrad::operator()(const std::vector<Update>& updates) const {
  if (!(initial_accumulator_value > 0)) {
    throw invalid_argument("initial_accumulator_value must be positive, not {}", initial_accumulator_value);
  }
  return step_each(updates, "Adagrad", [&](const Variable& variable, const Gradient& gradient) {
    const Variable squares = slot(variable, "Adagrad", initial_accumulator_value);
    return apply_rule("Adagrad", {variable, squares, scalar_for(variable, learning_rate)}, gradient);
  });
}

Node* RMSProp::operator()(const std::vector<Update>& updates) const {
  return step_each(updates, "RMSProp", [&](const Variable& variable, const Gradient& gradient) {
    std::vector<Output> inputs{variable, slot(variable, "RMSProp", 1), slot(variable, "RMSProp")};
    for (const Term& term : {learning_rate, decay, momentum, epsilon}) inputs.push_back(scalar_for(variable, term));
    return apply_rule("RMSProp", inputs, gradient);
  });
}

Node* Adam::operator()(const std::vector<Update>& updates) const {
  tensormill::Graph& graph = graph_of(updates);
  const Variable power1(graph, "beta1_power", beta1, {.trainable = false});
  const Variable power2(graph, "beta2_power", beta2, {.trainable = false});
  Node* const step = step_each(updates, "Adam", [&](const Variable& variable, const Gradient& gradient) {
    std::vector<Output> inputs{variable, slot(variable, "Adam"), slot(variable, "Adam")};
    for (const Term& term : {Term(power1), Term(power2), learning_rate, Term(beta1), Term(beta2), epsilon}) {
      inputs.push_back(scalar_for(variable, term));
    }
    return apply_rule("Adam", inputs, dense(gradient));  // Rows without a gradient decay and move too.
  });
  const NameScope scope(graph, step->name() + '/');
  const ControlDependencies after(graph, {step});
  return group({apply("Assign", {power1, power1 * beta1}), apply("Assign", {power2, power2 * beta2})}, "update");
}

}  // namespace tensormill::client
