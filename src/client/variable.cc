#include "client/variable.h"

#include <algorithm>
#include <cmath>

#include "graph/expression.h"
#include "graph/scope.h"

namespace tensormill::client {
namespace {

constexpr const char* kFrozen = "_frozen";  // A note on the node of a variable that is not trainable.

Output draw(const char* op, tensormill::Graph& graph, const Dims& dims, DType dtype, int64_t seed) {
  const Output shape = int_vector(graph, dims, DType::kInt64);
  const int64_t stream = seed == 0 ? 0 : shape.node->id();
  return apply(op, {shape}, {{"dtype", dtype}, {"seed", seed}, {"seed2", stream}});
}

Output add_variable(tensormill::Graph& graph, const std::string& name, const VariableOptions& options,
                    const std::function<Output()>& initial_value) {
  const SavedScope scope(graph);
  scope->prefix = nested_prefix(graph, name.empty() ? "Variable" : name);
  scope->control_inputs.clear();
  scope->context = nullptr;
  const Output value = initial_value();
  if (!value) throw invalid_argument("The initializer of variable '{}' gave an empty Output", name);
  if (value.node->context() != nullptr) {
    throw invalid_argument("The initial value of variable '{}' comes from within a branch or a loop", name);
  }
  if (!value.shape().is_known()) {
    throw invalid_argument("The initial value of variable '{}' needs a known shape, not {}", name,
                           to_string(value.shape()));
  }
  const DType dtype = options.dtype == DType::kInvalid ? value.dtype() : options.dtype;
  Attrs attrs{{"shape", value.shape()}, {"dtype", dtype}};
  if (!options.trainable) attrs.emplace(kFrozen, true);
  const Output variable = create_node(graph, "VariableV2", {}, std::move(attrs), scope->prefix).output(0);
  create_node(graph, "Assign", {variable, value});
  return variable;
}

}  // namespace

Initializer filled(double value) {
  return [=](tensormill::Graph& graph, const Dims& dims, DType dtype) {
    const bool is_whole = std::trunc(value) == value && std::abs(value) < 0x1p63;
    const Input number = is_whole ? Input(static_cast<int64_t>(value)) : Input(value);
    return apply("Fill", {int_vector(graph, dims, DType::kInt64), number.to_output(graph, dtype)});
  };
}

Initializer random_uniform(double low, double high, int64_t seed) {
  return [=](tensormill::Graph& graph, const Dims& dims, DType dtype) {
    return draw("RandomUniform", graph, dims, dtype, seed) * (high - low) + low;
  };
}

Initializer random_normal(double stddev, int64_t seed) {
  return [=](tensormill::Graph& graph, const Dims& dims, DType dtype) {
    return draw("RandomStandardNormal", graph, dims, dtype, seed) * stddev;
  };
}

Initializer truncated_normal(double stddev, int64_t seed) {
  return [=](tensormill::Graph& graph, const Dims& dims, DType dtype) {
    return draw("TruncatedNormal", graph, dims, dtype, seed) * stddev;
  };
}

Initializer glorot_uniform(int64_t seed) {
  return [=](tensormill::Graph& graph, const Dims& dims, DType dtype) {
    // The last two axes are the inputs and the outputs, and any others are a convolution's window.
    const int64_t count = element_count(dims);
    const bool is_matrix = dims.size() >= 2 && count > 0;
    const int64_t fans = is_matrix ? count / dims.back() + count / dims[dims.size() - 2] : 2 * count;
    const double limit = std::sqrt(6.0 / static_cast<double>(std::max<int64_t>(fans, 2)));
    return random_uniform(-limit, limit, seed)(graph, dims, dtype);
  };
}

Variable::Variable(tensormill::Graph& graph, const std::string& name, const Dims& dims, const Initializer& initializer,
                   const VariableOptions& options)
    : Output(add_variable(graph, name, options, [&] {
        return initializer(graph, dims, options.dtype == DType::kInvalid ? DType::kFloat32 : options.dtype);
      })) {}

Variable::Variable(tensormill::Graph& graph, const std::string& name, const Input& initial_value,
                   const VariableOptions& options)
    : Output(add_variable(graph, name, options,
                          [&] { return initial_value.to_output(graph, options.dtype, "initial_value"); })) {}

Variable::Variable(Output existing) : Output(existing) {
  if (!existing || node->type() != "VariableV2") {
    throw invalid_argument("'{}' is not a reference variable", existing ? existing.name() : "");
  }
}

bool Variable::is_trainable() const { return !node->attrs().contains(kFrozen); }

std::vector<Variable> trainable_variables(const tensormill::Graph& graph) {
  std::vector<Variable> variables;
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph.node(id);
    if (node.type() == "VariableV2" && Variable(node.output(0)).is_trainable()) variables.emplace_back(node.output(0));
  }
  return variables;
}

Node* initializer_of(const Node& variable) {
  Node* assign = variable.graph().find(variable.name() + "/Assign");
  if (assign == nullptr) throw not_found("Variable '{}' has no initializer", variable.name());
  return assign;
}

}  // namespace tensormill::client
