#include "graph/gradients.h"

#include "c_api/graphs.h"
#include "graph/gradient_sums.h"
#include "graph/scope.h"

using namespace tensormill;
using namespace tensormill::c_api;

namespace {

// The name scope that the caller chose, which is to stand as it is.
std::string unused_scope(const Graph& graph, const std::string& prefix) {
  const std::string scope = prefix + '/';
  for (int id = 0; id < graph.size(); ++id) {
    if (const std::string& name = graph.node(id).name(); name == prefix || name.starts_with(scope)) {
      throw invalid_argument("The prefix '{}' is in use already, by operation '{}'", prefix, name);
    }
  }
  return scope;
}

}  // namespace

void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* ys, int y_count, TF_Output* xs,
                               int x_count, TF_Output* initial, TF_Status* status, TF_Output* gradients) {
  guarded(status, [&] {
    const std::vector<Output> sums = outputs_of(required(graph, "graph"), ys, y_count, "ys");
    const std::vector<Output> variables = outputs_of(*graph, xs, x_count, "xs");
    check_array(gradients, x_count, "gradients to fill");
    GradientOptions options;
    for (const Output seed : outputs_of(*graph, initial, initial != nullptr ? y_count : 0, "initial gradients")) {
      options.initial.emplace_back(seed);
    }
    options.name = prefix != nullptr ? unused_scope(*graph, prefix) : nested_prefix(*graph, options.name);

    const SavedScope scope(*graph);
    scope->prefix = options.name;  // For the operations that make a sparse gradient dense.
    const std::vector<Gradient> results = tensormill::gradients(sums, variables, options);
    for (int i = 0; i < x_count; ++i) {
      if (!results[i]) throw invalid_argument("There is no gradient by {}: no y depends on it", variables[i].name());
      gradients[i] = to_c(dense(results[i]));
    }
  });
}

void TF_AddGradients(TF_Graph* graph, TF_Output* ys, int y_count, TF_Output* xs, int x_count, TF_Output* initial,
                     TF_Status* status, TF_Output* gradients) {
  TF_AddGradientsWithPrefix(graph, nullptr, ys, y_count, xs, x_count, initial, status, gradients);
}
