#include "graph/unsupported.h"

#include <absl/strings/str_join.h>

#include <map>
#include <set>

#include "graph/op_def.h"
#include "graph/scope.h"

namespace tensormill {
namespace {

// The graph's lock guards it.
struct StandInOps {
  std::map<std::string, OpDef> by_type;
};

const OpDef& stand_in_op(Graph& graph, const std::string& stored_type) {
  // Code that finds a Const by its type must never find one without a value.
  const bool is_taken = OpRegistry::global().find_or_null(stored_type) != nullptr;
  const std::string type = is_taken ? "Unsupported" + stored_type : stored_type;
  const auto lock = graph.lock();
  const auto [entry, is_new] = graph.attachment<StandInOps>().by_type.try_emplace(type, type);
  if (is_new) {
    entry->second.input("inputs: _input_types").attr("_input_types: list(type)").stateful();
    entry->second.output("outputs: _output_types").attr("_output_types: list(type)");
  }
  return entry->second;
}

}  // namespace

Node& add_unsupported(Graph& graph, const std::string& type, const std::string& name, std::vector<Output> inputs,
                      Unsupported what) {
  const Scope& scope = graph.scope();
  const Attrs attrs{{"_stored", std::move(what.stored)},
                    {"_output_types", std::move(what.output_dtypes)},
                    {"_missing_ops", std::move(what.missing_ops)},
                    {"_cause", std::move(what.cause)}};
  NodeSpec spec{
      &stand_in_op(graph, type), name, std::move(inputs), scope.control_inputs, attrs, scope.device, scope.context};
  if (spec.context != nullptr) spec.context->admit(spec);
  for (const Output& input : spec.inputs) check_visible(*input.node, spec.context);
  return graph.add_node(std::move(spec));
}

bool is_unsupported(const Node& node) { return node.attrs().contains("_stored"); }

const std::string& stored_form(const Node& unsupported) { return unsupported.attr<std::string>("_stored"); }

bool has_unsupported_nodes(const Graph& graph) {
  const auto lock = graph.lock();
  return !graph.attachment<StandInOps>().by_type.empty();
}

void require_supported(std::span<Node* const> nodes) {
  const Node* first = nullptr;
  std::set<std::string> missing;
  std::set<std::string> causes;
  for (const Node* node : nodes) {
    if (!is_unsupported(*node)) continue;
    if (first == nullptr || node->id() < first->id()) first = node;
    const auto& ops = node->attr<std::vector<std::string>>("_missing_ops");
    missing.insert(ops.begin(), ops.end());
    if (ops.empty()) causes.insert(node->attr<std::string>("_cause"));
  }
  if (first == nullptr) return;
  std::vector<std::string> lines(causes.begin(), causes.end());
  if (!missing.empty()) {
    lines.insert(lines.begin(), "The step needs ops that Tensormill lacks: " + absl::StrJoin(missing, ", "));
  }
  throw first->blame({missing.empty() ? Code::kUnimplemented : Code::kNotFound, absl::StrJoin(lines, "\n")});
}

}  // namespace tensormill
