// Gradients and optimizers. An optimizer's own variables have the names that Python gives them, so training that starts
// in one language goes on in the other from a checkpoint.
#pragma once

#include <functional>
#include <vector>

#include "client/variable.h"
#include "graph/expression.h"
#include "graph/op_contexts.h"

namespace tensormill::client {

// The derivative of the sum of y. It is an error if y does not depend on an x.
std::vector<Output> gradients(Output y, const std::vector<Output>& xs);
inline Output gradient(Output y, Output x) { return gradients(y, {x}).front(); }

struct Update {
  Variable variable;
  Gradient gradient;  // It is sparse where rows were gathered from the variable.
};

// For those of the variables that the loss depends on. There must be one. No list means all that are trainable.
std::vector<Update> compute_gradients(Output loss, const std::vector<Variable>& variables = {});

// Adds the node that takes one step.
using Optimizer = std::function<Node*(const std::vector<Update>&)>;

//     Node* train = minimize(loss, Adam{.learning_rate = 0.01});
inline Node* minimize(Output loss, const Optimizer& optimizer, const std::vector<Variable>& variables = {}) {
  return optimizer(compute_gradients(loss, variables));
}

// These are Python's optimizers, with the same defaults. A Term is a number, or a scalar of the graph.

struct GradientDescent {
  Term learning_rate;
  Node* operator()(const std::vector<Update>& updates) const;
};

struct Momentum {
  Term learning_rate;
  Term momentum;
  bool use_nesterov = false;
  Node* operator()(const std::vector<Update>& updates) const;
};

struct Adagrad {
  Term learning_rate;
  double initial_accumulator_value = 0.1;
  Node* operator()(const std::vector<Update>& updates) const;
};

struct RMSProp {
  Term learning_rate;
  Term decay = 0.9;
  Term momentum = 0;
  Term epsilon = 1e-10;
  Node* operator()(const std::vector<Update>& updates) const;
};

struct Adam {
  Term learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  Term epsilon = 1e-8;
  Node* operator()(const std::vector<Update>& updates) const;
};

}  // namespace tensormill::client
