#include "serving/inner_inputs.h"

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/tensor_name.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill::serving {
namespace {

std::string node_of(const std::string& tensor) { return std::string(TensorName::parse(tensor).node); }

std::vector<int> fed_identities(const MetaGraph& meta_graph) {
  std::set<std::string> fed;
  for (const auto& [name, signature] : meta_graph.signatures()) {
    for (const auto& [key, input] : signature.inputs) {
      if (!input.name.empty()) fed.insert(node_of(input.name));
    }
  }
  std::vector<int> found;
  const auto& nodes = meta_graph.graph_def().node();
  for (int i = 0; i < nodes.size(); ++i) {
    if (nodes[i].op() == "Identity" && nodes[i].attr().count("T") > 0 && fed.contains(nodes[i].name())) {
      found.push_back(i);
    }
  }
  return found;
}

// Of these nodes, and of all that follow from them.
void forget_shapes(tensorflow::GraphDef& graph, std::vector<int> pending) {
  std::map<std::string, std::vector<int>> readers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& input : graph.node(i).input()) readers[node_of(input)].push_back(i);
  }
  while (!pending.empty()) {
    tensorflow::NodeDef& node = *graph.mutable_node(pending.back());
    pending.pop_back();
    node.mutable_attr()->erase("_output_shapes");
    for (const int reader : std::exchange(readers[node.name()], {})) pending.push_back(reader);
  }
}

}  // namespace

MetaGraph with_free_inner_inputs(const MetaGraph& meta_graph) {
  const std::vector<int> inputs = fed_identities(meta_graph);
  if (inputs.empty()) return meta_graph;
  const auto message = std::make_shared<tensorflow::MetaGraphDef>(meta_graph.message());
  tensorflow::GraphDef& graph = *message->mutable_graph_def();
  for (const int index : inputs) {
    tensorflow::NodeDef& node = *graph.mutable_node(index);
    auto& attrs = *node.mutable_attr();
    const tensorflow::AttrValue dtype = attrs["T"];
    node.set_op("PlaceholderWithDefault");
    attrs.erase("T");
    attrs["dtype"] = dtype;
    attrs["shape"].mutable_shape()->set_unknown_rank(true);
  }
  forget_shapes(graph, inputs);
  return MetaGraph(message);
}

}  // namespace tensormill::serving
