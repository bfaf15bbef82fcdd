#include "models/flow_contexts.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "graph/import/stored_functions.h"
#include "graph/tensor_name.h"
#include "models/stored_contexts.h"
#include "tensormill/control_flow.pb.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::GraphDef;
using tensorflow::NodeDef;
using Context = StoredContext;
using Edge = StoredGraph::Edge;
using Part = StoredGraph::Part;
constexpr int kNone = StoredGraph::kNone;

constexpr int kParallelIterations = 10;  // The default of an Enter.

class ContextWriter {
 public:
  // The nodes from `count` on only stand for unbound inputs.
  ContextWriter(const GraphDef& def, int count)
      : stored_(def), functions_(def), count_(count), contexts_(find_contexts(stored_)) {}

  // Gives the outermost contexts.
  std::vector<tensorflow::ControlFlowContextDef> write() {
    std::vector<tensorflow::ControlFlowContextDef> protos;
    for (const Context* context : contexts_.front().nested) write(*context, protos.emplace_back());
    return protos;
  }

  std::deque<NodeDef>& pivots() { return pivots_; }

 private:
  std::string name_of(const Edge& edge) const {
    return fmt::format("{}:{}", stored_.nodes[edge.node].def->name(), edge.index);
  }

  std::string add_node(const std::string& scope, const std::string& op, const std::vector<std::string>& inputs,
                       tensorflow::DataType type, tensorflow::ValuesDef& values) {
    std::string name = fmt::format("{}/{}_{}", scope, op, pivots_.size());
    while (stored_.find(name)) name += '_';
    NodeDef& node = pivots_.emplace_back();
    node.set_name(name);
    node.set_op(op);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    (*node.mutable_attr())["T"].set_type(type);
    for (int i = 0; i < (op == "Switch" ? 2 : 1); ++i) values.add_values(fmt::format("{}:{}", name, i));
    return name;
  }

  // An Identity in the context, of nothing but a Switch that `is_gate` accepts. It runs exactly when that side does.
  std::optional<std::string> find_pivot(const Context& context, const auto& is_gate) const {
    for (const int id : context.nodes) {
      const StoredGraph::Node& node = stored_.nodes[id];
      if (node.def->op() != "Identity" || node.inputs.size() != 1 || node.inputs[0].index == kNone) continue;
      if (is_gate(stored_.nodes[node.inputs[0].node], node.inputs[0].index)) return name_of({id, 0});
    }
    return std::nullopt;
  }

  Edge without_identities(Edge edge) const {
    while (stored_.nodes[edge.node].def->op() == "Identity" && !stored_.nodes[edge.node].inputs.empty()) {
      edge = stored_.nodes[edge.node].inputs[0];
    }
    return edge;
  }

  void write_branch(const Context& branch, tensorflow::CondContextDef& proto) {
    const StoredGraph::Node& gate = stored_.nodes[branch.gate];
    const std::string scope = fmt::format("{}/branch_{}", gate.def->name(), branch.side ? 1 : 0);
    proto.set_context_name(scope);
    proto.set_branch(branch.side ? 1 : 0);
    std::string& predicate = predicates_[branch.gate];
    if (predicate.empty() && gate.inputs[1].node < count_) predicate = name_of(gate.inputs[1]);
    if (predicate.empty()) {
      tensorflow::ValuesDef outside;
      predicate = add_node(scope, "Identity", {gate.def->input(1)}, tensorflow::DT_BOOL, outside) + ":0";
    }
    proto.set_pred_name(predicate);

    const auto is_gate = [&](const StoredGraph::Node& node, int /*index*/) {
      return node.predicate == gate.predicate &&
             without_identities(node.inputs[0]) == without_identities(gate.predicate);
    };
    if (const auto pivot = find_pivot(branch, is_gate)) return proto.set_pivot_name(*pivot);
    tensorflow::ValuesDef& values = *proto.mutable_values_def();
    const std::string fork = add_node(scope, "Switch", {predicate, predicate}, tensorflow::DT_BOOL, values);
    const std::string side = branch.side ? fork + ":1" : fork;
    proto.set_pivot_name(add_node(scope, "Identity", {side}, tensorflow::DT_BOOL, values) + ":0");
  }

  void write_loop(const Context& loop, tensorflow::WhileContextDef& proto) {
    const StoredGraph::Frame& frame = stored_.frames[loop.frame];
    proto.set_context_name(frame.name);  // TensorFlow gives it to the Enters that it adds.
    proto.set_back_prop(true);
    proto.set_pivot_name(name_of({frame.loop_cond, 0}));
    proto.set_pivot_for_pred_name(name_of({frame.variables.front().merge, 0}));
    for (const StoredGraph::Frame::Variable& variable : frame.variables) {
      const Edge& enter = stored_.nodes[variable.merge].inputs[0];
      const tensorflow::AttrValue* parallel = stored_attr(*stored_.nodes[enter.node].def, "parallel_iterations");
      proto.set_parallel_iterations(static_cast<int>(parallel != nullptr ? parallel->i() : kParallelIterations));
      proto.add_loop_enter_names(name_of(enter));
    }
    for (const int id : loop.exits) proto.add_loop_exit_names(name_of({id, 0}));

    const auto is_gate = [](const StoredGraph::Node& node, int index) {
      return node.part == Part::kSwitch && index == 1;
    };
    if (const auto pivot = find_pivot(loop, is_gate)) return proto.set_pivot_for_body_name(*pivot);
    const auto gate = std::ranges::find(loop.nodes, Part::kSwitch, [&](int id) { return stored_.nodes[id].part; });
    const tensorflow::AttrValue* type =
        gate != loop.nodes.end() ? stored_attr(*stored_.nodes[*gate].def, "T") : nullptr;
    if (type == nullptr) throw invalid_argument("Loop '{}' has no body", frame.name);
    const std::string& scope = stored_.nodes[*gate].def->name();
    proto.set_pivot_for_body_name(
        add_node(scope, "Identity", {name_of({*gate, 1})}, type->type(), *proto.mutable_values_def()) + ":0");
  }

  // The tensors that enter are not listed. For those that a gradient needs, TensorFlow adds entrances of its own.
  void write_contents(const Context& context, auto& proto) {
    tensorflow::ValuesDef& values = *proto.mutable_values_def();
    for (const int id : context.nodes) {
      const int64_t count = count_of(functions_.ports_of(*stored_.nodes[id].def).outputs);
      for (int i = 0; i < count; ++i) values.add_values(name_of({id, i}));
    }
    for (const Context* inner : context.nested) {
      tensorflow::ControlFlowContextDef& nested = *proto.add_nested_contexts();
      write(*inner, nested);
      for (const std::string& exit : nested.while_ctxt().loop_exit_names()) values.add_values(exit);
    }
  }

  void write(const Context& context, tensorflow::ControlFlowContextDef& proto) {
    if (context.frame == kNone) {
      write_branch(context, *proto.mutable_cond_ctxt());
      write_contents(context, *proto.mutable_cond_ctxt());
    } else {
      write_loop(context, *proto.mutable_while_ctxt());
      write_contents(context, *proto.mutable_while_ctxt());
    }
  }

  const StoredGraph stored_;
  const StoredFunctions functions_;
  const int count_;
  const std::deque<Context> contexts_;
  std::map<int, std::string> predicates_;  // By gate.
  std::deque<NodeDef> pivots_;
};

// Appends a node for each that an input names and that the graph lacks.
void add_unbound_inputs(GraphDef& def) {
  absl::flat_hash_set<std::string> names;
  for (const NodeDef& node : def.node()) names.insert(node.name());
  for (int i = 0; i < def.node_size(); ++i) {
    for (const std::string_view input : def.node(i).input()) {
      const auto [name, is_new] = names.emplace(TensorName::parse(input.substr(input.starts_with('^') ? 1 : 0)).node);
      if (is_new) def.add_node()->set_name(*name);
    }
  }
}

}  // namespace

void add_flow_contexts(tensorflow::MetaGraphDef& message) {
  GraphDef& def = *message.mutable_graph_def();
  if (std::ranges::none_of(def.node(), [](const NodeDef& node) { return node.op().ends_with("Switch"); })) return;
  const int count = def.node_size();
  std::vector<tensorflow::ControlFlowContextDef> contexts;
  std::deque<NodeDef> pivots;
  try {
    const absl::Cleanup unbind = [&] { def.mutable_node()->DeleteSubrange(count, def.node_size() - count); };
    add_unbound_inputs(def);
    ContextWriter writer(def, count);
    contexts = writer.write();
    pivots = std::move(writer.pivots());
  } catch (const Error&) {
    return;  // The caller's nodes are exported as they are. It is for an import to object.
  }
  for (NodeDef& pivot : pivots) *def.add_node() = std::move(pivot);
  for (const tensorflow::ControlFlowContextDef& context : contexts) {
    const bool is_loop = context.has_while_ctxt();
    (*message.mutable_collection_def())[is_loop ? "while_context" : "cond_context"].mutable_bytes_list()->add_value(
        is_loop ? context.while_ctxt().SerializeAsString() : context.cond_ctxt().SerializeAsString());
  }
}

}  // namespace tensormill
