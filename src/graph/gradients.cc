#include "graph/gradients.h"

#include "graph/expression.h"
#include "graph/gradient_sums.h"
#include "graph/gradient_sweep.h"
#include "graph/scope.h"

namespace tensormill {
namespace {

void check_usable(std::span<const Output> tensors, Graph& graph) {
  for (const Output& tensor : tensors) {
    if (&tensor.graph() != &graph) throw invalid_argument("'{}' is from another graph", tensor.name());
    check_visible(*tensor.node, graph.scope().context);
  }
}

// Where the gradient starts: what the caller gave for y, or ones.
Gradient seed(Output y, const Gradient& given, const std::string& name) {
  Graph& graph = y.graph();
  if (!given) {
    if (!kFloatTypes.contains(y.dtype())) {
      throw DTypeError(fmt::format("'{}' is {}, so its gradient must be given", y.name(), to_string(y.dtype())));
    }
    const Output shape = shape_of(y);
    const Output one =
        create_node(graph, "Const", {}, {{"value", Tensor::filled(y.dtype(), {}, 1)}, {"dtype", y.dtype()}}, name)
            .output(0);
    return apply("Fill", {shape, one});
  }
  if (given.values.dtype() != y.dtype()) {
    throw DTypeError(fmt::format("The gradient given for '{}' is {}, but must be {}", y.name(),
                                 to_string(given.values.dtype()), to_string(y.dtype())));
  }
  // The caller's own tensor must not learn shapes from the rules that pass it on.
  return {create_node(graph, "Identity", {given.values}, {}, name).output(0), given.indices, given.dense_shape};
}

}  // namespace

std::vector<Gradient> gradients(std::span<const Output> ys, std::span<const Output> xs,
                                const GradientOptions& options) {
  if (!options.initial.empty() && options.initial.size() != ys.size()) {
    throw invalid_argument("Passed {} grad_ys for {} ys", options.initial.size(), ys.size());
  }
  if (ys.empty()) return std::vector<Gradient>(xs.size());
  Graph& graph = ys.front().graph();
  check_usable(ys, graph);
  check_usable(xs, graph);

  const SavedScope scope(graph);
  scope->prefix = nested_prefix(graph, options.name);
  const GradientPaths paths(ys, xs, options, scope->context);
  GradientSweep sweep(graph, paths, scope->prefix, options.colocate);
  for (size_t i = 0; i < ys.size(); ++i) {
    if (!paths.contains(ys[i])) continue;
    const SavedScope beside_y(graph);
    beside_y->context = sweep.counterpart(ys[i].node->context());
    if (options.colocate) beside_y->device = ys[i].node->device();
    sweep.add(ys[i],
              seed(ys[i], options.initial.empty() ? Gradient() : options.initial[i], fmt::format("grad_ys_{}", i)));
  }
  sweep.run(ys);

  std::vector<Gradient> results;
  for (const Output& x : xs) results.push_back(sweep.total(x));
  return results;
}

}  // namespace tensormill
