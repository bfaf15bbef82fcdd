#include "graph/import/graph_instance.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "graph/control_flow.h"
#include "graph/device_name.h"
#include "graph/import/stand_ins.h"
#include "graph/unsupported.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using Edge = StoredGraph::Edge;
using Part = StoredGraph::Part;
constexpr int kNone = StoredGraph::kNone;

// A loop is built when something first needs it, even another loop in the making, or in a damaged file itself.
constexpr int kMostUnfinishedLoops = 128;

// A Switch that is deeper still leads into no Branch. It runs all the same.
constexpr int kDeepestBranch = 256;

// Where stored nodes are built: outside the stored loops, or in the test or the body of one.
struct Site {
  Site* outer = nullptr;
  WhileLoop* loop = nullptr;
  FlowContext* context = nullptr;
  absl::flat_hash_map<int, Node*> built;
  absl::flat_hash_map<int, Node*> loops;           // By frame.
  absl::flat_hash_map<int, Node*> false_switches;  // A Switch that leads into both branches is built for each.
  std::map<std::pair<FlowContext*, Edge>, Fork*> forks;
  absl::flat_hash_map<FlowContext*, int> depths;  // Of the branches of those.

  // The branch that a node is dead outside, as far as this site knows.
  FlowContext* home_of(FlowContext* inner) const { return depths.contains(inner) ? inner : context; }

  FlowContext* innermost(const std::vector<Output>& inputs, const std::vector<Node*>& controls) const {
    FlowContext* found = context;
    const auto consider = [&](FlowContext* inner) {
      if (depths.contains(inner) && encloses(found, inner)) found = inner;
    };
    for (const Output& input : inputs) consider(input.node->context());
    for (const Node* control : controls) {
      const bool is_entrance = control->op().role() == Role::kSwitch && depths.contains(control->context());
      consider(is_entrance ? control->context()->parent() : control->context());
    }
    return found;
  }

  FlowContext* around(const std::vector<Output>& inputs) const {
    FlowContext* found = inputs.empty() ? context : home_of(inputs[0].node->context());
    for (const Output& input : inputs) {
      while (!encloses(found, home_of(input.node->context()))) found = found->parent();
    }
    return found;
  }
};

class Instance {
 public:
  Instance(NodeBuilder& builder, const StoredGraph& stored)
      : builder_(builder), graph_(builder.graph()), stored_(stored), scope_(graph_.scope()) {
    outermost_.context = scope_.context;
  }

  ImportedGraph run_graph() && {
    ImportedGraph imported;
    survey();
    map_inputs(imported);
    reserve_names();
    const DeviceName fallback = DeviceName::parse(builder_.options().default_device);
    default_device_ = to_string(DeviceName::parse(scope_.device).overridden_by(fallback));
    for (int id : stored_.outermost) imported.nodes[stored_.nodes[id].def->name()] = build(id, outermost_);
    return imported;
  }

  Inlined run_function(const StoredFunction& function, std::span<const Output> arguments) && {
    arguments_ = arguments;
    Inlined body;
    for (const Edge& result : stored_.results) body.results.push_back(value_of(result, outermost_));
    for (int id : function.effects) {
      Node* effect = build(id, outermost_);
      while (effect->context() != scope_.context) {
        effect = &join_effects(dynamic_cast<Branch&>(*effect->context()), {effect}, {});
      }
      body.effects.push_back(effect);
    }
    return body;
  }

 private:
  bool is_function() const { return stored_.nodes.front().part == Part::kArguments; }

  void survey() {
    Survey total;
    for (int id = 0; id < std::ssize(stored_.nodes); ++id) {
      Survey node = builder_.functions().survey(*stored_.nodes[id].def);
      total.size += node.size;
      if (!node.missing_ops.empty()) missing_ops_[id] = std::move(node.missing_ops);
    }
    builder_.functions().check_size(total);
    builder_.allow(total.size);
  }

  void map_inputs(ImportedGraph& imported) {
    for (const auto& [name, output] : builder_.options().input_map) {
      const std::optional<Edge> edge = stored_.find(name);
      const tensorflow::NodeDef* def = edge && edge->index != kNone ? stored_.nodes[edge->node].def : nullptr;
      if (def == nullptr || (!missing_ops_.contains(edge->node) &&
                             edge->index >= count_of(builder_.functions().ports_of(*def).outputs))) {
        imported.unused_keys.push_back(name);
        continue;
      }
      replacements_[*edge] = output;
      imported.mapped[fmt::format("{}:{}", def->name(), edge->index)] = output;
    }
    for (const auto& [name, node] : builder_.options().control_map) {
      if (const std::optional<Edge> edge = stored_.find('^' + name)) {
        replacements_[*edge] = {node, kNone};
      } else {
        imported.unused_keys.push_back('^' + name);
      }
    }
  }

  // Keeps the stored names from the nodes that inlining adds, and from those that must be renamed.
  void reserve_names() {
    for (const StoredGraph::Node& node : stored_.nodes) {
      const std::string name = scope_.prefix + node.def->name();
      if (!builder_.options().uniquify_names && graph_.find(name) != nullptr) {
        throw invalid_argument("The graph already has a node named '{}'", name);
      }
      if (graph_.unique_name(name, /*mark_as_used=*/false) == name) graph_.unique_name(name);
    }
  }

  std::string name_for(const tensorflow::NodeDef& def) {
    const std::string name = scope_.prefix + def.name();
    return is_function() || graph_.find(name) != nullptr ? graph_.unique_name(name) : name;
  }

  // Builds a node after what it needs within its site. The graph may be deeper than the stack.
  Node* build(int root, Site& site) {
    if (const auto known = site.built.find(root); known != site.built.end()) return known->second;
    for (std::vector<int> pending{root}; !pending.empty();) {
      const int id = pending.back();
      const StoredGraph::Node& node = stored_.nodes[id];
      if (node.part == Part::kOrdinary || node.part == Part::kLoopCond || node.part == Part::kNextIteration) {
        for (const Edge& input : node.inputs | std::views::reverse) {
          const bool is_given = stored_.nodes[input.node].part == Part::kArguments;
          if (!is_given && !site.built.contains(input.node)) pending.push_back(input.node);
        }
      }
      if (pending.back() != id) continue;
      pending.pop_back();
      if (site.built.contains(id)) continue;
      Node* const made = add(id, site);
      site.built.emplace(id, made);
    }
    return site.built.at(root);
  }

  Node* add(int id, Site& site) {
    const StoredGraph::Node& node = stored_.nodes[id];
    if (node.part == Part::kEnter) return create(id, *site.outer);
    if (node.part == Part::kExit) return create(id, site, loop_of(node.frame, site)->output(node.variable));
    if (node.part != Part::kMerge && node.part != Part::kSwitch) return create(id, site);
    const WhileLoop::Variable variable = site.loop->variable(node.variable);
    const bool is_in_test = site.context == &site.loop->test();
    if (is_in_test && node.part == Part::kSwitch) {
      throw invalid_argument("A loop's test depends on '{}'", node.def->name());
    }
    return create(id, site, is_in_test ? variable.test_argument : variable.argument);
  }

  Output value_of(const Edge& edge, Site& site) {
    if (const auto replacement = replacements_.find(edge); replacement != replacements_.end()) {
      return replacement->second;
    }
    const StoredGraph::Node& source = stored_.nodes[edge.node];
    if (source.part == Part::kArguments) return arguments_[edge.index];
    Node& node = *build(edge.node, site);
    if (edge.index == kNone) return {&node, kNone};
    if (edge.index == 0 && site.false_switches.contains(edge.node)) return site.false_switches[edge.node]->output(0);
    const int index = edge.index - (source.part == Part::kSwitch ? 1 : 0);  // Only an Exit takes the first output.
    if (index < 0 || index >= node.output_count()) {
      throw invalid_argument("'{}:{}' cannot be an input", source.def->name(), edge.index);
    }
    if (source.part != Part::kEnter || !node.input(0).is_ref()) return node.output(index);
    site.loop->run_after(&node);
    return node.input(0);  // The Identity would hide that the variable can be assigned.
  }

  // A stored node, with its own inputs or else with `only_input`. A part of a loop is an Identity.
  Node* create(int id, Site& site, Output only_input = {}) {
    builder_.count_node();
    const StoredGraph::Node& stored = stored_.nodes[id];
    std::vector<Output> inputs;
    std::vector<Node*> controls;
    bool is_source = !only_input;
    if (only_input) inputs.push_back(only_input);
    for (const Edge& edge : only_input ? std::span<const Edge>() : stored.inputs) {
      const Output input = value_of(edge, site);
      edge.index == kNone ? controls.push_back(input.node) : inputs.push_back(input);
      is_source &= replacements_.contains(edge);
    }
    if (is_source) controls.insert(controls.end(), scope_.control_inputs.begin(), scope_.control_inputs.end());

    const tensorflow::NodeDef& def = *stored.def;
    const std::string name = name_for(def);
    try {
      const ContextScope scope(graph_, context_for(stored, site, inputs, controls));
      scope->control_inputs = std::move(controls);
      scope->device = scope_.device;
      if (!is_function() && (def.device().empty() || builder_.options().clear_devices)) scope->device = default_device_;
      scope->device = builder_.device_of(def);
      if (stored.part != Part::kOrdinary) return &create_node(graph_, "Identity", std::move(inputs), {}, name + '/');
      if (Node* entrance = add_entrances(id, site, name, inputs)) return entrance;
      return is_function() ? &add_to_function(def, name, std::move(inputs))
                           : &add_to_graph(id, name, std::move(inputs));
    } catch (Error& error) {
      error.blame(name, fmt::format("  in node '{}' ({})", name, def.op()));
      throw;
    }
  }

  static FlowContext* context_for(const StoredGraph::Node& node, const Site& site, const std::vector<Output>& inputs,
                                  const std::vector<Node*>& controls) {
    if (site.depths.empty() || node.def->op() == "ControlTrigger") return site.context;
    return node.def->op().ends_with("Merge") && node.part == Part::kOrdinary ? site.around(inputs)
                                                                             : site.innermost(inputs, controls);
  }

  // A Switch as the entrance of each branch that reads it. Null for any other node.
  Node* add_entrances(int id, Site& site, const std::string& name, const std::vector<Output>& inputs) {
    const StoredGraph::Node& stored = stored_.nodes[id];
    FlowContext* const parent = graph_.scope().context;
    const int depth = parent == site.context ? 0 : site.depths.at(parent);
    if (stored.predicate.node == kNone || !(stored.is_read[0] || stored.is_read[1]) || depth == kDeepestBranch ||
        (is_unsupported(*inputs[0].node) && inputs[0].dtype() == DType::kVariant)) {
      return nullptr;
    }
    const Edge predicate = replacements_.contains(stored.inputs[1]) ? stored.inputs[1] : stored.predicate;
    Fork*& fork = site.forks[{parent, predicate}];
    if (fork == nullptr) {
      fork = &graph_.own<Fork>(capture(parent, value_of(predicate, site)), parent);
      for (const bool side : {false, true}) site.depths[&fork->branch(side)] = depth + 1;
    }
    const OpDef& op = OpRegistry::global().find(inputs[0].is_ref() ? stored.def->op() : "Switch");
    Node& entrance = fork->branch(stored.is_read[1]).add_switch(op, name, inputs);
    if (stored.is_read[0] && stored.is_read[1]) {
      site.false_switches[id] = &fork->branch(false).add_switch(op, graph_.unique_name(name), inputs);
    }
    return &entrance;
  }

  // Inlining tells a function more of its shapes than it was written for. They may rule out a node that never runs, as
  // in a branch on a tensor's rank, so it is for the step to object.
  Node& add_to_function(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs) {
    try {
      return builder_.add(def, name, inputs);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument || error.node() != name) throw;
    }
    for (Output& input : inputs) {
      if (input.is_ref() || input.dtype() == DType::kResource) continue;
      input = create_node(graph_, "PlaceholderWithDefault", {input}, {{"shape", Shape()}}, name + "_input").output(0);
    }
    return builder_.add(def, name, std::move(inputs));
  }

  Node& add_to_graph(int id, const std::string& name, std::vector<Output> inputs) {
    const tensorflow::NodeDef& def = *stored_.nodes[id].def;
    Node& node = add_or_stand_in(id, name, std::move(inputs));
    const tensorflow::AttrValue* shared = stored_attr(def, "shared_name");
    if (node.op().role() == Role::kVariable && (shared == nullptr || shared->s().empty())) {
      builder_.note_renamed(def.name(), name);
    }
    // What contradicts inference is left from before the graph was edited.
    const std::vector<Shape> shapes = builder_.trusts_shapes() ? stored_shapes(def) : std::vector<Shape>();
    for (int i = 0; i < std::min<int64_t>(node.output_count(), std::ssize(shapes)); ++i) {
      if (shapes[i].is_compatible_with(node.output(i).shape())) node.refine_shape(i, shapes[i]);
    }
    return node;
  }

  Node& add_or_stand_in(int id, const std::string& name, std::vector<Output> inputs) {
    std::string cause;
    if (!missing_ops_.contains(id)) {
      try {
        return builder_.add(*stored_.nodes[id].def, name, inputs);
      } catch (const Error& error) {
        // The outputs of a stand-in may be of another dtype than the stored ones, and are never references.
        const auto stands_in = [](const Output& input) { return is_unsupported(*input.node); };
        if (error.code() != Code::kUnimplemented && std::ranges::none_of(inputs, stands_in)) throw;
        cause = error.what();
      }
    }
    if (!stand_ins_) stand_ins_.emplace(graph_, stored_, builder_.functions());
    return stand_ins_->add(id, name, std::move(inputs), cause.empty() ? missing_ops_[id] : std::set<std::string>(),
                           cause);
  }

  Node* loop_of(int frame_id, Site& site) {
    if (const auto known = site.loops.find(frame_id); known != site.loops.end()) return known->second;
    const StoredGraph::Frame& frame = stored_.frames[frame_id];
    const absl::Cleanup finished = [&] { --builder_.unfinished_loops; };
    if (++builder_.unfinished_loops > kMostUnfinishedLoops) {
      throw invalid_argument("Loop '{}' depends on itself, or on too many others", frame.name);
    }
    const auto enter_of = [&](const StoredGraph::Frame::Variable& variable) {
      return stored_.nodes[variable.merge].inputs[0];
    };
    Site test{&site};
    const ContextScope scope(graph_, build(enter_of(frame.variables.front()).node, test)->context());
    scope->prefix = graph_.unique_name(fmt::format("{}loop_{}", scope_.prefix, frame_id)) + '/';
    WhileLoop& loop = graph_.own<WhileLoop>(graph_);
    test.loop = &loop;
    test.context = &loop.test();
    Site body{&site, &loop, &loop.body()};
    for (const StoredGraph::Frame::Variable& variable : frame.variables) {
      const Output initial = value_of(enter_of(variable), test);
      const std::vector<Shape> shapes = stored_shapes(*stored_.nodes[variable.merge].def);
      const bool is_known =
          builder_.trusts_shapes() && !shapes.empty() && shapes[0].is_compatible_with(initial.shape());
      loop.add_variable(initial, is_known ? shapes[0] : Shape());
    }
    const Output proceed = build(frame.loop_cond, test)->output(0);
    if (proceed.dtype() != DType::kBool) {
      throw DTypeError(fmt::format("The test of loop '{}' is not a bool", frame.name));
    }
    for (int i = 0; i < std::ssize(frame.variables); ++i) {
      const Edge& edge = frame.variables[i].next;
      if (stored_.nodes[edge.node].frame != frame_id || edge.index == kNone) {
        throw invalid_argument("Loop '{}' is closed from outside", frame.name);
      }
      const Output next = value_of(edge, body);
      if (next.dtype() != loop.variable(i).initial.dtype()) {
        throw DTypeError(fmt::format("A variable of loop '{}' changes its dtype", frame.name));
      }
      loop.set_next(i, next);
    }
    Node& node = loop.finish(proceed, LoopOptions().parallel_iterations);
    return site.loops[frame_id] = &node;
  }

  NodeBuilder& builder_;
  Graph& graph_;
  const StoredGraph& stored_;
  const Scope scope_;  // As the thread's was at the start.
  Site outermost_;

  std::span<const Output> arguments_;  // For a function. The rest is for a graph.
  std::string default_device_;
  std::map<Edge, Output> replacements_;
  std::map<int, std::set<std::string>> missing_ops_;
  std::optional<StandIns> stand_ins_;
};

}  // namespace

ImportedGraph import_nodes(NodeBuilder& builder, const StoredGraph& stored) {
  return Instance(builder, stored).run_graph();
}

Inlined inline_function(NodeBuilder& builder, const StoredFunction& function, std::span<const Output> arguments) {
  return Instance(builder, function.graph).run_function(function, arguments);
}

}  // namespace tensormill
