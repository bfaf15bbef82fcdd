// Imports GraphDefs.
#include <algorithm>
#include <map>

#include "c_api/graphs.h"
#include "graph/graph_import.h"

namespace tensormill::c_api {
namespace {

constexpr int kControl = -1;

// A stored tensor, or with kControl a stored node.
using StoredName = std::pair<std::string, int>;

std::string spelling(const StoredName& name) {
  return name.second == kControl ? '^' + name.first : fmt::format("{}:{}", name.first, name.second);
}

}  // namespace
}  // namespace tensormill::c_api

using namespace tensormill;
using namespace tensormill::c_api;

// The caller's operations are checked at the import, which has a graph and a status.
struct TF_ImportGraphDefOptions {
  ImportOptions naming{.uniquify_names = false};
  std::map<StoredName, TF_Output> replacements;
  std::vector<TF_Operation*> control_inputs;
  std::vector<StoredName> wanted_outputs;
  std::vector<std::string> wanted_operations;
  TF_Status first_error;
};

struct TF_ImportGraphDefResults {
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;
  std::vector<std::string> unused;
  std::vector<const char*> unused_names;  // Point into `unused`.
  std::vector<int> unused_indices;
};

namespace {

template <typename Change>
void set_option(TF_ImportGraphDefOptions* options, Change change) {
  if (options != nullptr && options->first_error.code == TF_OK) guarded(&options->first_error, change);
}

ImportOptions resolve(const Graph& graph, const TF_ImportGraphDefOptions& given) {
  if (given.first_error.code != TF_OK)
    throw Error(static_cast<Code>(given.first_error.code), given.first_error.message);
  ImportOptions options = given.naming;
  for (const auto& [name, replacement] : given.replacements) {
    if (name.second == kControl) {
      options.control_map[name.first] = &node_of(graph, replacement.oper);
    } else {
      options.input_map[spelling(name)] = output_of(graph, replacement);
    }
  }
  for (const TF_Operation* op : given.control_inputs) options.control_inputs.push_back(&node_of(graph, op));
  return options;
}

TF_ImportGraphDefResults import_into(TF_Graph* graph, const TF_Buffer* graph_def,
                                     const TF_ImportGraphDefOptions* options) {
  const ImportOptions resolved = resolve(required(graph, "graph"), required(options, "options"));
  const ImportedGraph imported = import_graph_def(*graph, bytes_of(graph_def, "GraphDef"), resolved);

  TF_ImportGraphDefResults results;
  for (const StoredName& name : options->wanted_outputs) {
    results.outputs.push_back(name.second == kControl ? TF_Output{to_c(&imported.node(name.first)), kControl}
                                                      : to_c(imported.output(spelling(name))));
  }
  for (const std::string& name : options->wanted_operations) results.operations.push_back(to_c(&imported.node(name)));
  for (const auto& [name, replacement] : options->replacements) {
    if (std::ranges::count(imported.unused_keys, spelling(name)) == 0) continue;
    results.unused.push_back(name.first);
    results.unused_indices.push_back(name.second);
  }
  for (const std::string& name : results.unused) results.unused_names.push_back(name.c_str());
  return results;
}

template <typename T>
void lend(TF_ImportGraphDefResults* results, std::vector<T> TF_ImportGraphDefResults::* member, int* count, T** items) {
  if (count != nullptr) *count = results != nullptr ? static_cast<int>((results->*member).size()) : 0;
  if (items != nullptr) *items = results != nullptr ? (results->*member).data() : nullptr;
}

}  // namespace

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new (std::nothrow) TF_ImportGraphDefOptions; }
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  set_option(options, [&] { options->naming.prefix = text_of(prefix, "prefix"); });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options, const char* device) {
  set_option(options, [&] { options->naming.default_device = text_of(device, "default device"); });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options, unsigned char uniquify) {
  set_option(options, [&] { options->naming.uniquify_names = uniquify != 0; });
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options, unsigned char uniquify) {
  set_option(options, [&] { options->naming.uniquify_prefix = uniquify != 0; });
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name, int index,
                                             TF_Output replacement) {
  set_option(options, [&] { options->replacements[{text_of(name, "name to replace"), index}] = replacement; });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options, const char* name,
                                                    TF_Operation* replacement) {
  TF_ImportGraphDefOptionsAddInputMapping(options, name, kControl, {replacement, kControl});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options, TF_Operation* op) {
  set_option(options, [&] { options->control_inputs.push_back(op); });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name, int index) {
  set_option(options, [&] { options->wanted_outputs.emplace_back(text_of(name, "name to return"), index); });
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options, const char* name) {
  set_option(options, [&] { options->wanted_operations.push_back(text_of(name, "name to return")); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options) {
  return options != nullptr ? static_cast<int>(options->wanted_outputs.size()) : 0;
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options) {
  return options != nullptr ? static_cast<int>(options->wanted_operations.size()) : 0;
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count, TF_Output** outputs) {
  lend(results, &TF_ImportGraphDefResults::outputs, count, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count, TF_Operation*** ops) {
  lend(results, &TF_ImportGraphDefResults::operations, count, ops);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results, int* count,
                                                        const char*** names, int** indices) {
  lend(results, &TF_ImportGraphDefResults::unused_names, count, names);
  lend(results, &TF_ImportGraphDefResults::unused_indices, count, indices);
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
                            TF_Status* status) {
  guarded(status, [&] { import_into(graph, graph_def, options); });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph, const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return guarded(status, [&] { return new TF_ImportGraphDefResults(import_into(graph, graph_def, options)); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options, TF_Output* outputs, int count,
                                             TF_Status* status) {
  guarded(status, [&] {
    const std::span<TF_Output> room = array_of(outputs, count, "outputs to fill");
    if (const size_t wanted = required(options, "options").wanted_outputs.size(); wanted != room.size()) {
      throw invalid_argument("The options ask for {} outputs, but there is room for {}", wanted, count);
    }
    std::ranges::copy(import_into(graph, graph_def, options).outputs, room.begin());
  });
}
