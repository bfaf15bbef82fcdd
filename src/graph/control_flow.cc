#include "graph/control_flow.h"

#include "graph/control_flow_blocks.h"
#include "graph/expression.h"

namespace tensormill {
namespace {

Output identity(Output x, const std::string& name = "") {
  return create_node(x.graph(), "Identity", {x}, {}, name).output(0);
}

Output checked_predicate(Output predicate) {
  if (predicate.dtype() != DType::kBool) {
    throw DTypeError(
        fmt::format("The predicate '{}' must be bool, but is {}", predicate.name(), to_string(predicate.dtype())));
  }
  if (!predicate.shape().admits({})) {
    throw invalid_argument("Shape must be rank 0 but is rank {} for the predicate '{}'", predicate.shape().rank(),
                           predicate.name());
  }
  return predicate;
}

std::vector<Output> build_branch(Branch& branch, const BranchBuilder& build) {
  const ContextScope inside(branch.graph(), &branch);
  std::vector<Output> results = build();
  for (Output& result : results) result = branch.capture(result);
  return results;
}

// Whether every tensor that `shape` describes is also described by `invariant`.
bool satisfies(const Shape& shape, const Shape& invariant) { return either(shape, invariant) == invariant; }

std::vector<Shape> checked_invariants(std::span<const Output> initial, std::vector<Shape> invariants) {
  if (invariants.empty()) {
    for (const Output& value : initial) invariants.push_back(value.shape());
  }
  if (invariants.size() != initial.size()) {
    throw invalid_argument("There are {} shape invariants for {} loop variables", invariants.size(), initial.size());
  }
  for (size_t i = 0; i < initial.size(); ++i) {
    if (!satisfies(initial[i].shape(), invariants[i])) {
      throw invalid_argument("The shape invariant specified for {} is not compatible with its initial shape: {} and {}",
                             initial[i].name(), to_string(invariants[i]), to_string(initial[i].shape()));
    }
  }
  return invariants;
}

void check_next_value(Output initial, const Shape& invariant, Output next) {
  if (next.dtype() != initial.dtype()) {
    throw DTypeError(fmt::format("Input tensor '{}' enters the loop with type {}, but has type {} after one iteration",
                                 initial.name(), to_string(initial.dtype()), to_string(next.dtype())));
  }
  if (!satisfies(next.shape(), invariant)) {
    throw invalid_argument(
        "Input tensor '{}' enters the loop with shape {}, but has shape {} after one iteration. If its shape is meant "
        "to vary, give a less specific one in `shape_invariants`",
        initial.name(), to_string(invariant), to_string(next.shape()));
  }
}

// Adds a counter to the loop, and gives the test of it.
Output is_within_limit(WhileLoop& loop, Output limit) {
  if (!limit.shape().admits({})) {
    throw invalid_argument("maximum_iterations must be a scalar, but has shape {}", to_string(limit.shape()));
  }
  const int counter = loop.add_counter(limit.dtype());
  const ContextScope inside(limit.graph(), &loop.test());
  return apply("Less", {loop.variable(counter).test_argument, limit});
}

}  // namespace

std::vector<Output> cond(Output predicate, const BranchBuilder& if_true, const BranchBuilder& if_false,
                         const std::string& name) {
  Graph& graph = predicate.graph();
  const SavedScope scope(graph);
  scope->prefix = nested_prefix(graph, name);
  if (predicate.shape().rank() > 0 && predicate.shape().size() == 1) predicate = apply("Squeeze", {predicate});
  Fork& fork = graph.own<Fork>(checked_predicate(predicate));

  const std::vector<Output> true_results = build_branch(fork.branch(true), if_true);
  const std::vector<Output> false_results = build_branch(fork.branch(false), if_false);
  if (true_results.size() != false_results.size()) {
    throw invalid_argument("The branches of a cond must have as many results, but have {} and {}", true_results.size(),
                           false_results.size());
  }
  std::vector<Output> results;
  for (size_t i = 0; i < true_results.size(); ++i) {
    if (true_results[i].dtype() != false_results[i].dtype()) {
      throw invalid_argument("The branches of a cond must have results of the same type, but have {} and {}",
                             to_string(true_results[i].dtype()), to_string(false_results[i].dtype()));
    }
    results.push_back(fork.branch(true).merge(true_results[i], false_results[i]));
  }
  return results;
}

std::vector<Output> while_loop(const TestBuilder& test, const BodyBuilder& body, std::span<const Output> initial,
                               const LoopOptions& options) {
  if (initial.empty()) throw invalid_argument("A loop needs at least one variable");
  if (options.parallel_iterations < 1) throw invalid_argument("parallel_iterations must be positive");
  const std::vector<Shape> invariants = checked_invariants(initial, options.invariants);
  const int count = static_cast<int>(initial.size());

  Graph& graph = initial.front().graph();
  const SavedScope scope(graph);
  scope->prefix = nested_prefix(graph, options.name);
  WhileLoop& loop = graph.own<WhileLoop>(graph);
  for (int i = 0; i < count; ++i) loop.add_variable(initial[i], invariants[i]);

  Output proceed;
  {
    const Output limit_test = options.maximum_iterations ? is_within_limit(loop, options.maximum_iterations) : Output{};
    const ContextScope inside(graph, &loop.test());
    std::vector<Output> arguments;
    for (int i = 0; i < count; ++i) arguments.push_back(loop.variable(i).test_argument);
    proceed = checked_predicate(test(arguments));
    if (limit_test) proceed = apply("LogicalAnd", {limit_test, proceed});
  }
  {
    const ContextScope inside(graph, &loop.body());
    // With these between, a variable that the body hands back is never mistaken for a captured tensor.
    std::vector<Output> arguments;
    for (int i = 0; i < count; ++i) arguments.push_back(identity(loop.variable(i).argument));
    const std::vector<Output> next = body(arguments);
    if (next.size() != initial.size()) {
      throw invalid_argument("The body of a loop gives {} values for {} variables", next.size(), initial.size());
    }
    for (int i = 0; i < count; ++i) {
      check_next_value(initial[i], invariants[i], next[i]);
      loop.set_next(i, next[i]);
    }
  }
  Node& node = loop.finish(proceed, options.parallel_iterations);

  std::vector<Output> results;
  for (int i = 0; i < count; ++i) results.push_back(identity(node.output(i), "Exit"));
  return results;
}

}  // namespace tensormill
