// New nodes are imported beside the old where they can be. But the importer must see a branch or a loop together with
// its gradient, so a graph that gains control flow is imported again, whole.
#include "distributed/stored_graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>
#include <string_view>

#include "formats/messages.h"
#include "graph/colocation.h"
#include "graph/graph_def.h"
#include "graph/graph_import.h"
#include "tensormill/graph.pb.h"

namespace tensormill::distributed {
namespace {

constexpr std::array<std::string_view, 4> kControlFlow{"Enter", "Exit", "Merge", "Switch"};

std::string node_of(const std::string& input) {
  return input.starts_with('^') ? input.substr(1) : input.substr(0, input.rfind(':'));
}

std::set<std::string> names_in(const tensorflow::GraphDef& def) {
  std::set<std::string> names;
  for (const tensorflow::NodeDef& node : def.node()) names.insert(node.name());
  return names;
}

// The client's Python functions are not here, and this process may have others under the same tokens.
void disown_python_functions(google::protobuf::RepeatedPtrField<tensorflow::NodeDef>& nodes) {
  for (tensorflow::NodeDef& node : nodes) {
    if (node.op().starts_with("PyFunc")) (*node.mutable_attr())["token"].mutable_s()->append(" of the client");
  }
}

void note_colocations(const tensorflow::GraphDef& def, const Graph& graph) {
  constexpr std::string_view kPrefix = "loc:@";
  for (const tensorflow::NodeDef& stored : def.node()) {
    const auto groups = stored.attr().find("_class");
    const Node* const node = groups != stored.attr().end() ? graph.find(stored.name()) : nullptr;
    if (node == nullptr) continue;
    for (const std::string& group : groups->second.list().s()) {
      const Node* const leader = group.starts_with(kPrefix) ? graph.find(group.substr(kPrefix.size())) : nullptr;
      if (leader != nullptr) note_colocation(*node, *leader);
    }
  }
}

template <typename List, typename Name>
void merge_by_name(List& into, const List& more, Name name_of) {
  std::map<std::string, int> places;
  for (int i = 0; i < into.size(); ++i) places[name_of(into[i])] = i;
  for (const auto& item : more) {
    const auto found = places.find(name_of(item));
    (found != places.end() ? into[found->second] : *into.Add()) = item;
  }
}

}  // namespace

struct StoredGraph::State {
  bool can_join(const tensorflow::GraphDef& more) const {
    const std::set<std::string> names = names_in(more);
    const auto is_reachable = [&](const std::string& input) {
      const auto old = imported.nodes.find(node_of(input));
      return old != imported.nodes.end() ? old->second->context() == nullptr : names.contains(node_of(input));
    };
    return graph && std::ranges::all_of(more.node(), [&](const tensorflow::NodeDef& node) {
             const auto is_its_kind = [&](std::string_view kind) { return node.op().ends_with(kind); };
             return graph->find(node.name()) == nullptr && std::ranges::none_of(kControlFlow, is_its_kind) &&
                    std::ranges::all_of(node.input(), is_reachable);
           });
  }

  // The importer maps only what a GraphDef has, so a placeholder stands for each use of an old node.
  void join(tensorflow::GraphDef more) {
    ImportOptions options{.uniquify_names = false};
    const std::set<std::string> names = names_in(more);
    for (int i = 0, count = more.node_size(); i < count; ++i) {
      for (std::string& input : *more.mutable_node(i)->mutable_input()) {
        if (names.contains(node_of(input))) continue;
        const bool is_control = input.starts_with('^');
        tensorflow::NodeDef& joint = *more.add_node();
        joint.set_name(fmt::format(".joint/{}/{}", graph->size(), more.node_size()));
        joint.set_op(is_control ? "NoOp" : "Placeholder");
        if (is_control) {
          options.control_map[joint.name()] = &imported.node(node_of(input));
        } else {
          const Output old = options.input_map[joint.name()] = imported.output(input);
          export_attr(old.dtype(), (*joint.mutable_attr())["dtype"]);
        }
        input = (is_control ? "^" : "") + joint.name();
      }
    }
    *more.mutable_library() = whole.library();
    *more.mutable_versions() = whole.versions();
    imported.nodes.merge(import_graph_def(*graph, more, options).nodes);
    note_colocations(more, *graph);
  }

  Session& session;
  std::mutex mutex;
  tensorflow::GraphDef whole;
  std::shared_ptr<Graph> graph;
  ImportedGraph imported;
  int64_t version = 0;
};

StoredGraph::StoredGraph(Session& session) : state_(new State{session}) {}
StoredGraph::~StoredGraph() = default;

int64_t StoredGraph::extend(const std::string& graph_def) {
  auto more = parse_message<tensorflow::GraphDef>(graph_def, MessageForm::kBinary, "a client's graph");
  disown_python_functions(*more.mutable_node());
  for (auto& function : *more.mutable_library()->mutable_function())
    disown_python_functions(*function.mutable_node_def());
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  tensorflow::GraphDef& whole = state.whole;
  merge_by_name(*whole.mutable_node(), more.node(), [](const auto& node) { return node.name(); });
  merge_by_name(*whole.mutable_library()->mutable_function(), more.library().function(),
                [](const auto& function) { return function.signature().name(); });
  if (more.has_versions()) *whole.mutable_versions() = more.versions();

  if (state.can_join(more)) {
    state.join(std::move(more));
  } else {
    const auto graph = std::make_shared<Graph>();
    state.imported = import_graph_def(*graph, whole);
    note_colocations(whole, *graph);
    state.graph = graph;
    state.session.adopt(graph);
  }
  return ++state.version;
}

Signature StoredGraph::find(const Names& names) const {
  const std::lock_guard lock(state_->mutex);
  const ImportedGraph& imported = state_->imported;
  Signature signature;
  for (const std::string& name : names.feeds) signature.feeds.push_back(imported.output(name));
  for (const std::string& name : names.fetches) signature.fetches.push_back(imported.output(name));
  for (const std::string& name : names.targets) signature.targets.push_back(&imported.node(node_of(name)));
  return signature;
}

}  // namespace tensormill::distributed
