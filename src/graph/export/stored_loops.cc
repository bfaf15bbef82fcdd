// The loops are imported into a graph of their own, and written from there.
#include "graph/export/stored_loops.h"

#include <algorithm>
#include <map>
#include <memory>

#include "graph/export/graph_writer.h"
#include "graph/graph_import.h"
#include "graph/import/stored_functions.h"
#include "graph/op_def.h"
#include "graph/tensor_name.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::FunctionDef;
using tensorflow::GraphDef;
using tensorflow::NodeDef;
using Nodes = google::protobuf::RepeatedPtrField<NodeDef>;

bool is_loop(const NodeDef& node) { return node.op() == "While" || node.op() == "StatelessWhile"; }

// The loops, with a Placeholder for each input. A NoOp keeps each other name from the nodes that a frame adds.
GraphDef loops_alone(const GraphDef& def) {
  GraphDef alone;
  *alone.mutable_versions() = def.versions();
  *alone.mutable_library() = def.library();
  for (const NodeDef& node : def.node()) {
    NodeDef& copy = *alone.add_node();
    copy.set_name(node.name());
    copy.set_op("NoOp");
    if (!is_loop(node)) continue;
    copy = node;
    copy.clear_input();
    const auto& types = (*copy.mutable_attr())["T"].list().type();
    const auto& shapes = (*copy.mutable_attr())["output_shapes"].list().shape();
    if (types.size() > node.input_size()) throw invalid_argument("Loop '{}' lacks inputs", node.name());
    for (int i = 0; i < types.size(); ++i) {
      NodeDef& input = *alone.add_node();
      input.set_name(fmt::format("{}/stored_input_{}", node.name(), i));
      input.set_op("Placeholder");
      (*input.mutable_attr())["dtype"].set_type(static_cast<tensorflow::DataType>(types[i]));
      if (i < shapes.size()) *(*input.mutable_attr())["shape"].mutable_shape() = shapes[i];
      copy.add_input(input.name());
    }
  }
  return alone;
}

// `loop` is what `stored` was imported as.
void write_in_place_of(const NodeDef& stored, const Node& loop, GraphWriter& writer, Nodes& nodes) {
  Destination to{[&] { return nodes.Add(); }};
  for (int i = 0; i < loop.output_count(); ++i) to.arguments[loop.input(i)] = stored.input(i);
  const int first = nodes.size();
  writer.write(loop, to);
  for (int i = first; i < nodes.size(); ++i) {
    const tensorflow::AttrValue* frame = stored_attr(nodes[i], "frame_name");
    if (frame == nullptr || frame->s() != loop.name()) continue;
    nodes[i].mutable_input()->Add(stored.input().begin() + loop.output_count(), stored.input().end());
  }
}

// A gradient through the IdentityN would go through every variable of the loop.
void read_exits(const std::map<std::string_view, const Node*>& loops, Nodes& nodes) {
  for (NodeDef& node : nodes) {
    for (std::string& input : *node.mutable_input()) {
      const auto [name, index] = TensorName::parse(input);
      const auto loop = loops.find(name);
      if (loop == loops.end() || index < 0 || index >= loop->second->output_count()) continue;
      if (const std::string exit = exit_name(*loop->second, index); !exit.empty()) input = exit;
    }
  }
}

absl::flat_hash_set<std::string> functions_in_use(const GraphDef& def) {
  std::vector<const NodeDef*> nodes;
  for (const NodeDef& node : def.node()) nodes.push_back(&node);
  absl::flat_hash_set<std::string> names;
  for (const FunctionDef* function : StoredFunctions(def).reached_by(nodes)) names.insert(function->signature().name());
  return names;
}

}  // namespace

void rewrite_loops_as_frames(GraphDef& def) {
  // Inlining a function would lose its registered gradient.
  if (std::ranges::none_of(def.node(), is_loop) || def.library().gradient_size() > 0) return;
  Graph graph;
  try {
    import_graph_def(graph, loops_alone(def));
  } catch (const Error&) {
    return;  // It is for an import of the whole to object.
  }

  const absl::flat_hash_set<std::string> used_before = functions_in_use(def);
  GraphWriter writer(*def.mutable_library(), {.add_shapes = true, .loops_as_frames = true});
  std::map<std::string_view, const Node*> loops;
  Nodes nodes;
  for (NodeDef& node : *def.mutable_node()) {
    const Node* const loop = is_loop(node) ? graph.find(node.name()) : nullptr;
    if (loop == nullptr || loop->op().role() != Role::kLoop) {
      nodes.Add(std::move(node));
      continue;
    }
    loops[loop->name()] = loop;
    write_in_place_of(node, *loop, writer, nodes);
  }
  read_exits(loops, nodes);
  def.mutable_node()->Swap(&nodes);

  const absl::flat_hash_set<std::string> used = functions_in_use(def);
  auto& functions = *def.mutable_library()->mutable_function();
  const auto is_inlined = [&](const FunctionDef& function) {
    return used_before.contains(function.signature().name()) && !used.contains(function.signature().name());
  };
  functions.erase(std::remove_if(functions.begin(), functions.end(), is_inlined), functions.end());
}

}  // namespace tensormill
