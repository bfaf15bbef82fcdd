// New nodes are imported beside the old where they can be. But the importer must see a branch or a loop together with
// its gradient, so a graph that gains control flow is imported again, whole.
#include "distributed/stored_graph.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>

#include "formats/messages.h"
#include "graph/graph_import.h"
#include "tensormill/graph.pb.h"

namespace tensormill::distributed {
namespace {

constexpr std::array<std::string_view, 4> kControlFlow{"Enter", "Exit", "Merge", "Switch"};

std::string node_of(const std::string& input) {
  return input.starts_with('^') ? input.substr(1) : input.substr(0, input.rfind(':'));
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
  // How to join the new nodes to the old, if that can be done.
  std::optional<ImportOptions> joints_for(const tensorflow::GraphDef& more) const {
    if (!graph) return std::nullopt;
    ImportOptions options{.uniquify_names = false};
    std::set<std::string> names;
    for (const tensorflow::NodeDef& node : more.node()) names.insert(node.name());
    for (const tensorflow::NodeDef& node : more.node()) {
      const auto is_its_kind = [&](std::string_view kind) { return node.op().ends_with(kind); };
      if (graph->find(node.name()) != nullptr || std::ranges::any_of(kControlFlow, is_its_kind)) return std::nullopt;
      for (const std::string& input : node.input()) {
        const std::string producer = node_of(input);
        if (names.contains(producer)) continue;
        const auto old = imported.nodes.find(producer);
        if (old == imported.nodes.end() || old->second->context() != nullptr) return std::nullopt;
        if (input.starts_with('^')) {
          options.control_map[producer] = old->second;
        } else {
          options.input_map[input] = imported.output(input);
        }
      }
    }
    return options;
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
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  tensorflow::GraphDef& whole = state.whole;
  merge_by_name(*whole.mutable_node(), more.node(), [](const auto& node) { return node.name(); });
  merge_by_name(*whole.mutable_library()->mutable_function(), more.library().function(),
                [](const auto& function) { return function.signature().name(); });
  if (more.has_versions()) *whole.mutable_versions() = more.versions();

  if (const std::optional<ImportOptions> joints = state.joints_for(more)) {
    *more.mutable_library() = whole.library();
    *more.mutable_versions() = whole.versions();
    state.imported.nodes.merge(import_graph_def(*state.graph, more, *joints).nodes);
  } else {
    const auto graph = std::make_shared<Graph>();
    state.imported = import_graph_def(*graph, whole);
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
