#include "graph/import/stand_ins.h"

#include <algorithm>
#include <ranges>

#include "formats/messages.h"
#include "graph/unsupported.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

// Only its consumers tell how many outputs an unknown op has.
constexpr int kMostUnknownOutputs = 1 << 12;

// What the usual attributes say of an output that nothing reads.
DType guess_dtype(const tensorflow::NodeDef& node) {
  for (const char* name : {"dtype", "out_type", "output_type", "Tout", "T"}) {
    if (const tensorflow::AttrValue* value = stored_attr(node, name)) return dtype_if_known(value->type());
  }
  return DType::kFloat32;
}

}  // namespace

StandIns::StandIns(Graph& graph, const StoredGraph& stored, const StoredFunctions& functions)
    : graph_(graph), stored_(stored), functions_(functions) {
  for (const StoredGraph::Node& node : stored.nodes) {
    const std::vector<Port> ports = functions.ports_of(*node.def).inputs;
    auto port = ports.begin();
    int64_t used = 0;
    for (const StoredGraph::Edge& input : node.inputs) {
      if (input.index == StoredGraph::kNone) continue;
      for (; port != ports.end() && used == port->count; used = 0) ++port;
      ++used;
      DType& dtype = expected_[input];
      if (dtype == DType::kInvalid && port != ports.end()) dtype = port->dtype;
    }
  }
}

std::vector<DType> StandIns::output_dtypes(int id) const {
  const tensorflow::NodeDef& def = *stored_.nodes[id].def;
  std::vector<DType> dtypes = dtypes_of(functions_.ports_of(def).outputs);
  if (functions_.form_of(def) == Form::kMissing && functions_.producer_op(def.op()) == nullptr) {
    dtypes.assign(std::max<size_t>(stored_shapes(def).size(), 1), guess_dtype(def));
    for (const auto& [edge, dtype] :
         std::ranges::subrange(expected_.lower_bound({id}), expected_.lower_bound({id + 1}))) {
      if (edge.index >= kMostUnknownOutputs) break;
      dtypes.resize(std::max<size_t>(dtypes.size(), edge.index + 1), guess_dtype(def));
      if (dtype != DType::kInvalid) dtypes[edge.index] = dtype;
    }
  }
  std::ranges::replace(dtypes, DType::kInvalid, DType::kVariant);
  return dtypes;
}

Node& StandIns::add(int id, const std::string& name, std::vector<Output> inputs,
                    const std::set<std::string>& missing_ops, const std::string& cause) {
  const tensorflow::NodeDef& def = *stored_.nodes[id].def;
  for (const tensorflow::FunctionDef* function : functions_.reached_by({&def})) {
    if (kept_.insert(function).second) FunctionLibrary::of(graph_).add(*function);
  }
  tensorflow::NodeDef kept;
  kept.set_op(def.op());
  *kept.mutable_attr() = def.attr();
  kept.mutable_attr()->erase("_class");  // It names nodes, which may have been renamed.
  return add_unsupported(graph_, def.op(), name, std::move(inputs),
                         {serialize_message(kept, MessageForm::kBinary),
                          output_dtypes(id),
                          {missing_ops.begin(), missing_ops.end()},
                          cause});
}

}  // namespace tensormill
