#include "graph/import/stored_graph.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <queue>
#include <ranges>
#include <set>

#include "base/error.h"
#include "graph/tensor_name.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

constexpr int64_t kMostEdges = 1 << 24;

bool is_op(const StoredGraph::Node& node, std::string_view op) {
  const std::string_view stored = node.def->op();
  return stored == op || (stored.starts_with("Ref") && stored.substr(3) == op);
}

Error malformed(const StoredGraph::Node& node, std::string_view cause) {
  return invalid_argument("Node '{}' ({}) {}", node.def->name(), node.def->op(), cause);
}

// Where each name of a signature starts among its tensors, and how many it has.
using Places = absl::flat_hash_map<std::string, std::pair<int, int>>;

Places places_of(const std::vector<Port>& ports) {
  Places places;
  int start = static_cast<int>(count_of(ports));
  for (const Port& port : ports | std::views::reverse) {
    start -= static_cast<int>(port.count);
    auto& [first, count] = places[port.name];
    first = start;
    count += static_cast<int>(port.count);
  }
  return places;
}

}  // namespace

StoredGraph::StoredGraph(const tensorflow::GraphDef& def) {
  for (const tensorflow::NodeDef& node : def.node()) add(node);
  for (Node& node : nodes) {
    for (const std::string& input : node.def->input()) node.inputs.push_back(edge_named(input));
  }
  arrange();
}

StoredGraph::StoredGraph(const tensorflow::FunctionDef& def, const Ports& signature,
                         absl::FunctionRef<Ports(const tensorflow::NodeDef&)> ports_of) {
  nodes.push_back({.def = &tensorflow::NodeDef::default_instance(), .part = Part::kArguments});
  std::vector<Places> places{places_of(signature.inputs)};
  for (const tensorflow::NodeDef& node : def.node_def()) {
    add(node);
    places.push_back(places_of(ports_of(node).outputs));
  }

  // "argument" or "node:output" is a whole list, unless an index follows.
  int64_t edge_count = 0;
  const auto resolve = [&](const std::string& text, std::vector<Edge>& edges) {
    if (text.starts_with('^')) {
      if (!places[0].contains(text.substr(1))) edges.push_back(edge_named(text));
      return;
    }
    const std::vector<std::string> parts = absl::StrSplit(text, ':');
    const size_t named = parts.size() < 3 && places[0].contains(parts[0]) ? 1 : 2;
    const int id = named == 1 ? 0 : edge_named(parts[0]).node;
    if (places[id].empty()) return edges.push_back({id, 0});  // An op that Tensormill lacks, which is never built.
    const auto place = parts.size() < named ? places[id].end() : places[id].find(parts[named - 1]);
    int index = 0;
    if (place == places[id].end() || (parts.size() > named && (!absl::SimpleAtoi(parts[named], &index) || index < 0 ||
                                                               index >= place->second.second))) {
      throw invalid_argument("'{}' is not in the function", text);
    }
    const int count = parts.size() > named ? 1 : place->second.second;
    if ((edge_count += count) > kMostEdges) throw invalid_argument("There are over {} edges", kMostEdges);
    for (int i = 0; i < count; ++i) edges.push_back({id, place->second.first + index + i});
  };
  for (Node& node : nodes) {
    for (const std::string& input : node.def->input()) resolve(input, node.inputs);
  }
  for (const tensorflow::OpDef::ArgDef& output : def.signature().output_arg()) {
    const auto source = def.ret().find(output.name());
    if (source == def.ret().end() || source->second.starts_with('^')) {
      throw invalid_argument("The result '{}' is not defined", output.name());
    }
    resolve(source->second, results);
  }
  for (const auto& [name, node] : def.control_ret()) control_results.push_back(edge_named(node).node);
  std::ranges::sort(control_results);
  arrange();

  const auto require_outermost = [&](int id) {
    const Node& node = nodes[id];
    if ((node.part == Part::kExit ? frames[node.frame].parent : node.frame) != kNone) {
      throw malformed(node, "is a result, but is inside a loop");
    }
  };
  for (const Edge& result : results) require_outermost(result.node);
  std::ranges::for_each(control_results, require_outermost);
}

void StoredGraph::add(const tensorflow::NodeDef& def) {
  nodes.push_back({&def});
  if (!ids_.emplace(def.name(), nodes.size() - 1).second) throw malformed(nodes.back(), "is not unique");
}

std::optional<StoredGraph::Edge> StoredGraph::find(const std::string& text) const {
  const bool is_control = text.starts_with('^');
  const auto [name, index] = TensorName::parse(std::string_view(text).substr(is_control ? 1 : 0));
  const auto found = ids_.find(std::string(name));
  if (found == ids_.end() || index < 0 || (is_control && name.size() + 1 < text.size())) return std::nullopt;
  return Edge{found->second, is_control ? kNone : index};
}

StoredGraph::Edge StoredGraph::edge_named(const std::string& text) const {
  if (const std::optional<Edge> edge = find(text)) return *edge;
  throw invalid_argument("'{}' is not in the GraphDef", text);
}

void StoredGraph::arrange() {
  const auto note_read = [&](const Edge& edge) {
    if (edge.index == 0 || edge.index == 1) nodes[edge.node].is_read[edge.index] = true;
  };
  for (const Node& node : nodes) std::ranges::for_each(node.inputs, note_read);
  std::ranges::for_each(results, note_read);

  std::map<int, Edge> back_edges;
  ordered = order(back_edges);
  for (int id : ordered) place(id, back_edges);
  for (const Frame& frame : frames) {
    if (frame.loop_cond == kNone || frame.variables.empty()) {
      throw invalid_argument("Loop '{}' has no LoopCond or no Merge", frame.name);
    }
  }
  find_conds();
}

// One Switch of a cond has the predicate as its data too. The others take an Identity of the predicate.
void StoredGraph::find_conds() {
  std::vector<Node*> switches;
  std::set<Edge> predicates;
  std::set<Edge> originals;
  for (Node& node : nodes) {
    const bool is_switch = node.part == Part::kOrdinary && is_op(node, "Switch");
    if (!is_switch || node.inputs.size() < 2 || node.inputs[0].index == kNone || node.inputs[1].index == kNone)
      continue;
    switches.push_back(&node);
    predicates.insert(node.inputs[1]);
    if (node.inputs[0] == node.inputs[1]) originals.insert(node.inputs[1]);
  }
  for (Node* node : switches) {
    const Edge given = node->inputs[1];
    const Node& source = nodes[given.node];
    const bool is_copy = !originals.contains(given) && is_op(source, "Identity") && !source.inputs.empty() &&
                         predicates.contains(source.inputs[0]);
    node->predicate = is_copy ? source.inputs[0] : given;
  }
}

// Takes out the edges that close loops. Otherwise the nodes keep their stored order, where that can be.
std::vector<int> StoredGraph::order(std::map<int, Edge>& back_edges) {
  std::vector<std::vector<int>> consumers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    std::vector<Edge>& inputs = nodes[id].inputs;
    const auto back =
        std::ranges::find_if(inputs, [&](const Edge& edge) { return is_op(nodes[edge.node], "NextIteration"); });
    if (back != inputs.end() && is_op(nodes[id], "Merge")) {
      back_edges[id] = *back;
      inputs.erase(back);
    }
    for (const Edge& input : inputs) consumers[input.node].push_back(id);
    waiting[id] = inputs.size();
    if (inputs.empty()) ready.push(id);
  }
  std::vector<int> result;
  while (!ready.empty()) {
    result.push_back(ready.top());
    ready.pop();
    for (int consumer : consumers[result.back()]) {
      if (--waiting[consumer] == 0) ready.push(consumer);
    }
  }
  if (const auto stuck = std::ranges::find_if(waiting, std::identity()); stuck != waiting.end()) {
    throw malformed(nodes[stuck - waiting.begin()], "depends on a cycle that is not a while loop");
  }
  return result;
}

void StoredGraph::place(int id, const std::map<int, Edge>& back_edges) {
  Node& node = nodes[id];
  for (const Edge& input : node.inputs) {
    const Node& source = nodes[input.node];
    const int frame = source.part == Part::kExit ? frames[source.frame].parent : source.frame;
    if (&input != node.inputs.data() && frame != node.frame) throw malformed(node, "has inputs from different loops");
    node.frame = frame;
  }
  const auto input_is = [&](size_t index, Part part) {
    return index < node.inputs.size() && node.inputs[index].index != kNone &&
           nodes[node.inputs[index].node].part == part;
  };
  const auto take_part = [&](Part part, bool is_well_formed) {
    if (!is_well_formed || node.inputs.empty() || node.inputs[0].index == kNone || node.frame == kNone) {
      throw malformed(node, "is not where a while loop has it");
    }
    node.part = part;
    if (part == Part::kSwitch || part == Part::kExit) node.variable = nodes[node.inputs[0].node].variable;
  };

  if (is_op(node, "Enter")) {
    node.frame = frame_entered_by(node, node.frame);
    take_part(Part::kEnter, true);
  } else if (const auto back = back_edges.find(id); back != back_edges.end()) {
    take_part(Part::kMerge, input_is(0, Part::kEnter));
    node.variable = static_cast<int>(frames[node.frame].variables.size());
    frames[node.frame].variables.push_back({id, back->second});
  } else if (is_op(node, "LoopCond")) {
    take_part(Part::kLoopCond, node.frame != kNone && frames[node.frame].loop_cond == kNone);
    frames[node.frame].loop_cond = id;
  } else if (is_op(node, "Switch") && input_is(1, Part::kLoopCond)) {
    take_part(Part::kSwitch, input_is(0, Part::kMerge));
  } else if (is_op(node, "Exit")) {
    // An optimizer that gates its gradients puts an Identity after the Switch.
    if (input_is(0, Part::kOrdinary)) {
      const Node& gate = nodes[node.inputs[0].node];
      if (is_op(gate, "Identity") && !gate.inputs.empty()) node.inputs[0] = gate.inputs[0];
    }
    take_part(Part::kExit, input_is(0, Part::kSwitch) && node.inputs[0].index == 0);
  } else if (is_op(node, "NextIteration")) {
    take_part(Part::kNextIteration, true);
  }
  const int home = node.part == Part::kExit ? frames[node.frame].parent : node.frame;
  if (home == kNone) outermost.push_back(id);
}

int StoredGraph::frame_entered_by(const Node& enter, int parent) {
  const auto name = enter.def->attr().find("frame_name");
  if (name == enter.def->attr().end()) throw malformed(enter, "has no frame_name");
  const auto [entry, is_new] = frame_ids_.try_emplace({parent, name->second.s()}, frames.size());
  if (is_new) frames.push_back({.name = name->second.s(), .parent = parent});
  return entry->second;
}

}  // namespace tensormill
