// Variables, and the ways to initialize them. The graph holds all that is known of a variable; a session has its value.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "client/input.h"

namespace tensormill::client {

using Initializer = std::function<Output(tensormill::Graph& graph, const Dims& dims, DType dtype)>;

// With a seed other than zero, a program draws the same numbers in each run, and other numbers for each variable.
Initializer filled(double value);
inline Initializer zeros() { return filled(0); }
Initializer random_uniform(double low, double high, int64_t seed = 0);
Initializer random_normal(double stddev, int64_t seed = 0);
Initializer truncated_normal(double stddev, int64_t seed = 0);
Initializer glorot_uniform(int64_t seed = 0);

struct VariableOptions {
  DType dtype = DType::kInvalid;  // Float32, or that of the initial value.
  bool trainable = true;          // Whether optimizers change it when they are given no list.
};

// It is its own value wherever an op takes one, and ops::Assign and its kin write to it. One that is made within a
// branch or a loop belongs to the whole graph.
class Variable : public Output {
 public:
  Variable(tensormill::Graph& graph, const std::string& name, const Dims& dims, const Initializer& initializer,
           const VariableOptions& options = {});
  Variable(tensormill::Graph& graph, const std::string& name, const Input& initial_value,
           const VariableOptions& options = {});

  // A reference variable that the graph already has.
  explicit Variable(Output existing);

  bool is_trainable() const;
};

std::vector<Variable> trainable_variables(const tensormill::Graph& graph);

// The node that gives a variable, made here or in Python, its initial value.
Node* initializer_of(const Node& variable);

}  // namespace tensormill::client
