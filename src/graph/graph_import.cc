#include "graph/graph_import.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <set>

#include "graph/control_flow.h"
#include "graph/control_flow_blocks.h"
#include "graph/device_name.h"
#include "graph/node_def.h"
#include "graph/stored_graph.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using Edge = StoredGraph::Edge;
using Part = StoredGraph::Part;
constexpr int kNone = StoredGraph::kNone;

// A loop in a loop's test is built twice if the body needs it too, so a small file could ask for an enormous graph.
constexpr size_t kMostCopiesOfNodes = 16;

// A loop is built when something first needs it, even another loop in the making, or in a damaged file itself.
constexpr int kMostUnfinishedLoops = 128;

void require_known_ops(const StoredGraph& stored) {
  std::set<std::string> unknown;
  for (const StoredGraph::Node& node : stored.nodes) {
    if (node.part == Part::kOrdinary) unknown.insert(node.def->op());
  }
  for (const OpDef* op : OpRegistry::global().all()) {
    // The engine's own ops trust their makers. The fused ones are TensorFlow's.
    if (!op->name().starts_with('_') || op->name().starts_with("_Fused")) unknown.erase(op->name());
  }
  if (!unknown.empty())
    throw unimplemented("The graph has ops that Tensormill lacks: {}", absl::StrJoin(unknown, ", "));
}

class Importer {
 public:
  Importer(Graph& graph, const tensorflow::GraphDef& def, const std::map<std::string, Output>& replacements)
      : graph_(graph), stored_(def), producer_(def.versions().producer()), prefix_(graph.scope().prefix) {
    require_known_ops(stored_);
    for (const auto& [name, output] : replacements) {
      const Edge edge = stored_.edge_named(name);
      replacements_[{edge.node, edge.index}] = output;
    }
  }

  std::map<std::string, Node*> run() && {
    Site outermost{.context = graph_.scope().context};
    std::map<std::string, Node*> nodes;
    for (int id : stored_.outermost) nodes[stored_.nodes[id].def->name()] = build(id, outermost);
    return nodes;
  }

 private:
  // Where stored nodes are built: outside loops, or in the test or the body of one.
  struct Site {
    Site* outer = nullptr;
    WhileLoop* loop = nullptr;
    FlowContext* context = nullptr;
    absl::flat_hash_map<int, Node*> built;
    absl::flat_hash_map<int, Node*> loops;  // By frame.
  };

  // Builds a node after what it needs within its site. The graph may be deeper than the stack.
  Node* build(int root, Site& site) {
    for (std::vector<int> pending{root}; !pending.empty();) {
      const int id = pending.back();
      const StoredGraph::Node& node = stored_.nodes[id];
      if (node.part == Part::kOrdinary || node.part == Part::kLoopCond || node.part == Part::kNextIteration) {
        for (const Edge& input : node.inputs) {
          if (!site.built.contains(input.node)) pending.push_back(input.node);
        }
      }
      if (pending.back() != id) continue;
      pending.pop_back();
      if (site.built.contains(id)) continue;
      Node* const made = add(node, site);
      site.built.emplace(id, made);
    }
    return site.built.at(root);
  }

  Node* add(const StoredGraph::Node& node, Site& site) {
    switch (node.part) {
      case Part::kOrdinary: return create(node, node.def->op(), site);
      case Part::kLoopCond:
      case Part::kNextIteration: return create(node, "Identity", site);
      case Part::kEnter: return create(node, "Identity", *site.outer);
      case Part::kExit: return create(node, "Identity", site, loop_of(node.frame, site)->output(node.variable));
      case Part::kMerge:
      case Part::kSwitch: break;
    }
    const WhileLoop::Variable variable = site.loop->variable(node.variable);
    const bool is_in_test = site.context == &site.loop->test();
    if (is_in_test && node.part == Part::kSwitch)
      throw invalid_argument("A loop's test depends on '{}'", node.def->name());
    return create(node, "Identity", site, is_in_test ? variable.test_argument : variable.argument);
  }

  Output value_of(const Edge& edge, Site& site) {
    const auto replacement = replacements_.find({edge.node, edge.index});
    if (replacement != replacements_.end()) return replacement->second;
    const StoredGraph::Node& source = stored_.nodes[edge.node];
    Node& node = *build(edge.node, site);
    const int index =
        edge.index - (source.part == Part::kSwitch ? 1 : 0);  // Only an Exit takes a Switch's first output.
    if (index < 0 || index >= node.output_count())
      throw invalid_argument("'{}:{}' cannot be an input", source.def->name(), edge.index);
    if (source.part != Part::kEnter || !node.input(0).is_ref()) return node.output(index);
    site.loop->run_after(&node);
    return node.input(0);  // The Identity would hide that the variable can be assigned.
  }

  // A stored node as `op`, with its own inputs or else with `only_input`.
  Node* create(const StoredGraph::Node& stored, const std::string& op, Site& site, Output only_input = {}) {
    if (++created_ > kMostCopiesOfNodes * stored_.nodes.size())
      throw invalid_argument("The graph's loops are too entangled");
    std::vector<Output> inputs;
    std::vector<Node*> controls;
    if (only_input) inputs.push_back(only_input);
    for (const Edge& edge : only_input ? std::span<const Edge>() : stored.inputs) {
      edge.index == kNone ? controls.push_back(build(edge.node, site)) : inputs.push_back(value_of(edge, site));
    }

    const tensorflow::NodeDef& def = *stored.def;
    const ContextScope scope(graph_, site.context);
    scope->control_inputs = std::move(controls);
    scope->device = to_string(DeviceName::parse(scope->device).overridden_by(DeviceName::parse(def.device())));
    const std::string name = prefix_ + def.name();
    try {
      Attrs attrs = stored.part == Part::kOrdinary ? attrs_of(def, OpRegistry::global().find(op), producer_) : Attrs();
      Node& node = create_node(graph_, op, std::move(inputs), std::move(attrs),
                               (graph_.find(name) == nullptr ? name : graph_.unique_name(name)) + '/');
      if (const std::vector<Shape> shapes = recorded_shapes(def);
          std::ssize(shapes) == node.output_count() && replacements_.empty()) {
        for (int i = 0; i < node.output_count(); ++i) node.refine_shape(i, shapes[i]);
      }
      return &node;
    } catch (Error& error) {
      error.blame(name, fmt::format("  in node '{}' ({})", name, def.op()));
      throw;
    }
  }

  Node* loop_of(int frame_id, Site& site) {
    if (const auto known = site.loops.find(frame_id); known != site.loops.end()) return known->second;
    const StoredGraph::Frame& frame = stored_.frames[frame_id];
    if (++unfinished_loops_ > kMostUnfinishedLoops)
      throw invalid_argument("Loop '{}' depends on itself, or on too many others", frame.name);
    const ContextScope scope(graph_, site.context);
    scope->prefix = graph_.unique_name(fmt::format("{}loop_{}", prefix_, frame_id)) + '/';
    WhileLoop& loop = graph_.own<WhileLoop>(graph_);
    Site test{&site, &loop, &loop.test()};
    Site body{&site, &loop, &loop.body()};
    for (const StoredGraph::Frame::Variable& variable : frame.variables) {
      const StoredGraph::Node& merge = stored_.nodes[variable.merge];
      const std::vector<Shape> shapes = recorded_shapes(*merge.def);
      loop.add_variable(value_of(merge.inputs[0], test),
                        shapes.empty() || !replacements_.empty() ? Shape() : shapes[0]);
    }
    const Output proceed = build(frame.loop_cond, test)->output(0);
    if (proceed.dtype() != DType::kBool)
      throw DTypeError(fmt::format("The test of loop '{}' is not a bool", frame.name));
    for (int i = 0; i < std::ssize(frame.variables); ++i) {
      const Edge& edge = frame.variables[i].next;
      if (stored_.nodes[edge.node].frame != frame_id)
        throw invalid_argument("Loop '{}' is closed from outside", frame.name);
      const Output next = value_of(edge, body);
      if (next.dtype() != loop.variable(i).initial.dtype())
        throw DTypeError(fmt::format("A variable of loop '{}' changes its dtype", frame.name));
      loop.set_next(i, next);
    }
    --unfinished_loops_;
    return site.loops[frame_id] = &loop.finish(proceed, LoopOptions().parallel_iterations);
  }

  Graph& graph_;
  StoredGraph stored_;
  int producer_;
  std::string prefix_;
  std::map<std::pair<int, int>, Output> replacements_;
  size_t created_ = 0;
  int unfinished_loops_ = 0;
};

}  // namespace

ImportedGraph import_graph_def(Graph& graph, const tensorflow::GraphDef& def, const ImportOptions& options) {
  const SavedScope scope(graph);
  if (!options.prefix.empty()) scope->prefix = nested_prefix(graph, options.prefix);
  ImportedGraph imported;
  imported.nodes = Importer(graph, def, options.input_map).run();
  return imported;
}

ImportedGraph import_graph_def(Graph& graph, std::string_view serialized, const ImportOptions& options) {
  tensorflow::GraphDef def;
  if (serialized.size() > INT32_MAX || !def.ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) {
    throw invalid_argument("The bytes are not a GraphDef");
  }
  return import_graph_def(graph, def, options);
}

Node& ImportedGraph::node(const std::string& name) const {
  const auto found = nodes.find(name);
  if (found == nodes.end()) throw invalid_argument("'{}' is not in the GraphDef, or is inside a loop", name);
  return *found->second;
}

Output ImportedGraph::output(const std::string& name) const {
  const size_t colon = name.find(':');
  Node& source = node(name.substr(0, colon));
  int index = 0;
  if (colon != std::string::npos && !absl::SimpleAtoi(name.substr(colon + 1), &index)) index = -1;
  if (index < 0 || index >= source.output_count()) throw invalid_argument("'{}' is not in the GraphDef", name);
  return source.output(index);
}

}  // namespace tensormill
