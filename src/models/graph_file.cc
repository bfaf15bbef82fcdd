#include "models/graph_file.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/file_system.h"
#include "formats/messages.h"
#include "models/conventions.h"
#include "models/sub_graph.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

// One kind of message often parses as another, into fields that make no sense.
bool is_plausible(const tensorflow::GraphDef& graph) {
  const auto is_named = [](const tensorflow::NodeDef& node) { return !node.name().empty() && !node.op().empty(); };
  return graph.node_size() > 0 && std::ranges::all_of(graph.node(), is_named);
}

std::string with_index(const std::string& tensor) { return tensor.find(':') == tensor.npos ? tensor + ":0" : tensor; }

}  // namespace

GraphFile read_graph_file(const std::string& path) {
  const InputFile file(path);
  if (file.size() > kMaxMessageBytes) throw data_loss("{} is no graph: it has over {} bytes", path, kMaxMessageBytes);
  const std::string bytes = file.read_all();
  const MessageForm form = form_of(bytes);

  // The likelier kind comes first, and its error is the one to report.
  const bool is_likely_bare = path.find(".meta", path.rfind('/') + 1) == path.npos;
  std::optional<Error> first_error;
  for (const bool is_bare : {is_likely_bare, !is_likely_bare}) {
    auto message = std::make_shared<tensorflow::MetaGraphDef>();
    try {
      parse_message(bytes, form, path, is_bare ? static_cast<Message&>(*message->mutable_graph_def()) : *message);
    } catch (const Error& error) {
      if (!first_error) first_error = error;
      continue;
    }
    if (is_plausible(message->graph_def())) return {naming_source(path, [&] { return MetaGraph(message); }), is_bare};
  }
  throw first_error.value_or(
      data_loss("{} is not a GraphDef or a MetaGraphDef: it has no nodes, or one that lacks a name or an op", path));
}

std::string graph_def_text(std::string_view serialized) {
  const auto graph = parse_message<tensorflow::GraphDef>(serialized, MessageForm::kBinary, "The graph");
  return serialize_message(graph, MessageForm::kText);
}

std::vector<std::string> missing_ops_for_step(const MetaGraph& meta_graph, const std::vector<std::string>& feeds,
                                              const std::vector<std::string>& fetches) {
  std::set<std::string> fed;
  for (const std::string& feed : feeds) fed.insert(with_index(feed));
  const auto is_fed = [&](const std::string& tensor) { return fed.contains(with_index(tensor)); };

  tensorflow::GraphDef graph = meta_graph.graph_def();
  for (tensorflow::NodeDef& node : *graph.mutable_node()) {
    auto& inputs = *node.mutable_input();
    inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_fed), inputs.end());
    node.mutable_attr()->erase("_class");  // A node is not needed for being colocated.
  }
  std::vector<std::string> nodes;
  for (const std::string& fetch : fetches) {
    if (!is_fed(fetch)) nodes.emplace_back(node_of_input(fetch));
  }
  keep_sub_graph(graph, nodes);
  return missing_ops(graph);
}

}  // namespace tensormill
