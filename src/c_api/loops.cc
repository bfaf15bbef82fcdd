// The caller builds a loop's test and body as graphs of their own, which are then imported into one While.
#include <algorithm>

#include "c_api/graphs.h"
#include "graph/control_flow.h"
#include "graph/graph_def.h"
#include "graph/graph_import.h"
#include "graph/scope.h"

using namespace tensormill;
using namespace tensormill::c_api;

namespace {

using OwnedGraph = std::unique_ptr<TF_Graph, decltype(&TF_DeleteGraph)>;

// What TF_WhileParams points to, and what it has no field for. The test's graph holds it.
struct PendingLoop {
  std::shared_ptr<TF_Graph> graph;
  std::vector<Output> initial;
  std::vector<TF_Output> test_inputs;
  std::vector<TF_Output> body_inputs;
  std::vector<TF_Output> body_outputs;
};

std::vector<TF_Output> add_placeholders(TF_Graph* graph, const std::vector<Output>& initial, const char* name) {
  std::vector<TF_Output> placeholders;
  for (const Output& value : initial) {
    Node& node = create_node(required(graph, "graph"), "Placeholder", {}, {{"dtype", value.dtype()}}, name);
    placeholders.push_back(to_c(node.output(0)));
  }
  return placeholders;
}

// Adds a copy of `part` that reads `variables` for its placeholders, and gives the copies of `results`.
std::vector<Output> instantiate(const Graph& part, const char* name, const std::vector<TF_Output>& placeholders,
                                const std::vector<Output>& results, const std::vector<Output>& variables) {
  ImportOptions options{.prefix = name, .uniquify_prefix = true};
  for (size_t i = 0; i < variables.size(); ++i) {
    const Output placeholder = output_of(placeholders[i]);
    options.input_map[placeholder.name()] = variables[i];
    options.control_map[placeholder.node->name()] = variables[i].node;
  }
  const ImportedGraph copy = import_graph_def(variables.front().graph(), export_graph_def(part), options);
  std::vector<Output> copies;
  for (const Output& result : results) copies.push_back(copy.output(result.name()));
  return copies;
}

std::vector<Output> finish(const TF_WhileParams& params) {
  const auto& loop = required(params.cond_graph, "test's graph").attachment<PendingLoop>();
  if (!loop.graph) throw invalid_argument("The loop was not begun by TF_NewWhile");
  if (params.cond_output.oper == nullptr) throw invalid_argument("The loop's cond_output is not set");
  const std::vector<Output> proceed{output_of(*params.cond_graph, params.cond_output)};
  std::vector<Output> next;
  for (const TF_Output output : loop.body_outputs) {
    if (output.oper == nullptr) throw invalid_argument("The loop's body_outputs[{}] is not set", next.size());
    next.push_back(output_of(*params.body_graph, output));
  }
  const auto test = [&](const std::vector<Output>& variables) {
    return instantiate(*params.cond_graph, "cond", loop.test_inputs, proceed, variables).front();
  };
  const auto body = [&](const std::vector<Output>& variables) {
    return instantiate(*params.body_graph, "body", loop.body_inputs, next, variables);
  };
  // The caller has no way to give shape invariants, so every shape may vary.
  const LoopOptions options{.name = text_of(params.name, "loop's name"), .invariants = std::vector<Shape>(next.size())};
  return while_loop(test, body, loop.initial, options);
}

}  // namespace

TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* initial, int count, TF_Status* status) {
  return guarded(status, [&] {
    OwnedGraph test(TF_NewGraph(), TF_DeleteGraph);
    OwnedGraph body(TF_NewGraph(), TF_DeleteGraph);
    auto& loop = required(test.get(), "graph").attachment<PendingLoop>();
    loop.graph = required(graph, "graph").shared_from_this();
    loop.initial = outputs_of(*graph, initial, count, "initial values");
    if (count == 0) throw invalid_argument("A loop needs at least one variable");
    loop.test_inputs = add_placeholders(test.get(), loop.initial, "cond_input");
    loop.body_inputs = add_placeholders(body.get(), loop.initial, "body_input");
    loop.body_outputs.assign(count, {nullptr, -1});
    return TF_WhileParams{.ninputs = count,
                          .cond_graph = test.release(),
                          .cond_inputs = loop.test_inputs.data(),
                          .cond_output = {nullptr, -1},
                          .body_graph = body.release(),
                          .body_inputs = loop.body_inputs.data(),
                          .body_outputs = loop.body_outputs.data()};
  });
}

void TF_FinishWhile(const TF_WhileParams* loop, TF_Status* status, TF_Output* results) {
  guarded(status, [&] {
    check_array(results, required(loop, "loop").ninputs, "results to fill");
    std::ranges::transform(finish(*loop), results, [](Output result) { return to_c(result); });
  });
  TF_AbortWhile(loop);
}

void TF_AbortWhile(const TF_WhileParams* loop) {
  if (loop == nullptr) return;
  TF_DeleteGraph(loop->cond_graph);
  TF_DeleteGraph(loop->body_graph);
}
