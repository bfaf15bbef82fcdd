#include "graph/stored_graph.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <queue>

#include "base/error.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

bool is_op(const StoredGraph::Node& node, const std::string& op) {
  return node.def->op() == op || node.def->op() == "Ref" + op;
}

Error malformed(const StoredGraph::Node& node, std::string_view cause) {
  return invalid_argument("Node '{}' ({}) {}", node.def->name(), node.def->op(), cause);
}

}  // namespace

StoredGraph::StoredGraph(const tensorflow::GraphDef& def) {
  for (const tensorflow::NodeDef& node : def.node()) {
    nodes.push_back({&node});
    if (!ids_.emplace(node.name(), nodes.size() - 1).second) throw malformed(nodes.back(), "is not unique");
  }
  for (Node& node : nodes) {
    for (const std::string& input : node.def->input()) node.inputs.push_back(edge_named(input));
  }
  std::map<int, Edge> back_edges;
  for (int id : order(back_edges)) place(id, back_edges);
  for (const Frame& frame : frames) {
    if (frame.loop_cond == kNone || frame.variables.empty())
      throw invalid_argument("Loop '{}' has no LoopCond or no Merge", frame.name);
  }
}

StoredGraph::Edge StoredGraph::edge_named(const std::string& text) const {
  const bool is_control = text.starts_with('^');
  const size_t colon = text.find(':');
  const auto found = ids_.find(text.substr(0, colon).substr(is_control ? 1 : 0));
  int index = is_control ? kNone : 0;
  if (found == ids_.end() ||
      (colon != std::string::npos && (is_control || !absl::SimpleAtoi(text.substr(colon + 1), &index) || index < 0))) {
    throw invalid_argument("'{}' is not in the GraphDef", text);
  }
  return {found->second, index};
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
