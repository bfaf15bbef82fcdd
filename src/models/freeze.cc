#include "models/freeze.h"

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "models/frozen_uses.h"
#include "models/saver.h"
#include "models/sub_graph.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

tensorflow::GraphDef sub_graph_of(std::string_view graph_def, const std::vector<std::string>& nodes) {
  auto def = parse_message<tensorflow::GraphDef>(graph_def, MessageForm::kBinary, "The graph");
  keep_sub_graph(def, nodes);
  return def;
}

bool is_chosen(const tensorflow::NodeDef& node, const FreezeOptions& options) {
  const bool is_variable = node.op() == "Variable" || node.op() == "VariableV2" || node.op() == "VarHandleOp";
  return is_variable && (!options.only || options.only->contains(node.name())) && !options.except.contains(node.name());
}

}  // namespace

std::string extract_sub_graph(std::string_view graph_def, const std::vector<std::string>& nodes) {
  return serialize_message(sub_graph_of(graph_def, nodes), MessageForm::kBinary);
}

std::string convert_variables_to_constants(Session& session, Graph& graph, std::string_view graph_def,
                                           const std::vector<std::string>& nodes, const FreezeOptions& options) {
  tensorflow::GraphDef def = sub_graph_of(graph_def, nodes);
  std::vector<tensorflow::NodeDef*> chosen;
  Signature reading;
  for (tensorflow::NodeDef& node : *def.mutable_node()) {
    if (!is_chosen(node, options)) continue;
    Node* variable = graph.find(node.name());
    if (variable == nullptr || !is_variable(*variable)) {
      throw invalid_argument("The session's graph has no variable '{}'", node.name());
    }
    chosen.push_back(&node);
    reading.fetches.push_back(value_of(*variable));
  }

  std::vector<Tensor> values = session.run(*session.prepare(reading), {});
  std::map<std::string, FrozenVariable> frozen;
  for (size_t i = 0; i < chosen.size(); ++i) {
    tensorflow::NodeDef& node = *chosen[i];
    const Tensor value = std::move(values[i]);
    frozen[node.name()] = {value.dtype(), node.op() == "VarHandleOp"};
    node.set_op("Const");
    node.clear_device();
    node.clear_attr();
    (*node.mutable_attr())["dtype"].set_type(static_cast<tensorflow::DataType>(value.dtype()));
    to_proto(value, *(*node.mutable_attr())["value"].mutable_tensor());
  }
  rewrite_frozen_uses(def, frozen);
  keep_sub_graph(def, nodes);  // Without the functions that were copied, and what only the writes needed.
  return serialize_message(def, MessageForm::kBinary);
}

}  // namespace tensormill
