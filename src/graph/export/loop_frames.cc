// A loop as TensorFlow 1's frame. Each argument of its test becomes a Merge, and each of its body an Identity; or, for
// an invariant, both become an Enter. They keep their names, so the nodes that read them are written as usual.
#include <algorithm>

#include "graph/control_flow_blocks.h"
#include "graph/export/graph_writer.h"
#include "graph/op_def.h"
#include "graph/unsupported.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::NodeDef;

const Function& test_of(const Node& loop) { return *loop.attr<const Function*>("cond"); }
const Function& body_function_of(const Node& loop) { return *loop.attr<const Function*>("body"); }

// The first variable that goes round the frame. There must be one, even if none changes.
int first_carried(const Node& loop) {
  const Function& body = body_function_of(loop);
  const auto changing = std::ranges::mismatch(body.arguments, body.results).in1;
  return changing == body.arguments.end() ? 0 : static_cast<int>(changing - body.arguments.begin());
}

// TensorFlow cannot sum the gradients of an invariant list, but can carry them round an outermost loop.
bool is_carried(const Node& loop, int variable) {
  const Function& body = body_function_of(loop);
  return body.arguments[variable] != body.results[variable] || variable == first_carried(loop) ||
         (loop.output_dtype(variable) == DType::kVariant && enclosing_function(loop.context()) == nullptr);
}

std::string part_name(const Node& loop, std::string_view op, int variable) {
  std::string name = fmt::format("{}/{}_{}", loop.name(), op, variable);
  while (loop.graph().find(name) != nullptr) name += '_';
  return name;
}

bool takes_reference(const Node& node) {
  return node.op().role() != Role::kSwitch && std::ranges::any_of(node.op().inputs(), &ArgDef::is_ref);
}

bool leads_list_into(Node& node, bool side) {
  return node.op().role() == Role::kSwitch && node.output_dtype(0) == DType::kVariant &&
         node.control_inputs().empty() && outer_value(node.output(side ? 1 : 0));
}

}  // namespace

std::string exit_name(const Node& loop, int variable) {
  return is_carried(loop, variable) ? part_name(loop, "Exit", variable) : "";
}

bool GraphWriter::needs_frame(const Node& node) {
  if (node.op().role() != Role::kLoop) return false;
  if (const auto known = needs_frame_.find(&node); known != needs_frame_.end()) return known->second;
  const auto is_cause = [&](const Node* inner) {
    return takes_reference(*inner) || is_unsupported(*inner) || needs_frame(*inner);
  };
  const bool result = std::ranges::any_of(body_of(test_of(node)), is_cause) ||
                      std::ranges::any_of(body_of(body_function_of(node)), is_cause);
  return needs_frame_[&node] = result;
}

bool GraphWriter::is_frame(const Node& node, const Destination& to) {
  return options_.loops_as_frames && !to.is_function ? node.op().role() == Role::kLoop : needs_frame(node);
}

// TensorFlow's gradient needs zeros for the side of a Switch that nothing reads, and within a loop it can make none for
// a list. So a list enters both branches of a cond by the Switch of the false one.
void GraphWriter::write_block(const Function& block, const Destination& to, const Node* pivot) {
  const std::vector<Node*> nodes = body_of(block);
  absl::flat_hash_map<std::vector<Output>, const Node*> false_switches;  // By their inputs.
  for (Node* node : nodes) {
    if (leads_list_into(*node, false)) false_switches[node->inputs()] = node;
  }
  for (Node* node : nodes) {
    if (leads_list_into(*node, true) && false_switches.contains(node->inputs())) shared_switches_.insert(node);
  }
  for (const Node* node : nodes) {
    if (!shared_switches_.contains(node)) {
      write(*node, to, pivot);
      continue;
    }
    NodeDef& proto = *to.add_node();
    proto.set_op("Identity");
    proto.set_name(node->name());
    proto.set_device(node->device());
    proto.add_input(to.spell(false_switches[node->inputs()]->name(), 1, "output_true"));
    write_attr(DType::kVariant, (*proto.mutable_attr())["T"]);
  }
}

void GraphWriter::write_frame(const Node& loop, const Destination& to, const Node* outer_pivot) {
  const Function& test = test_of(loop);
  const Function& body = body_function_of(loop);
  const Node* const test_pivot = test.arguments[first_carried(loop)].node;
  const Node* const body_pivot = body.arguments[first_carried(loop)].node;
  const std::string loop_cond = part_name(loop, "LoopCond", 0);

  const auto add = [&](const std::string& op, const std::string& name, const Attrs& attrs,
                       const std::vector<std::string>& inputs = {}) -> NodeDef& {
    NodeDef& proto = *to.add_node();
    proto.set_op(op);
    proto.set_name(name);
    proto.set_device(loop.device());
    for (const auto& [key, attr] : attrs) write_attr(attr, (*proto.mutable_attr())[key]);
    for (const std::string& input : inputs) proto.add_input(input);
    return proto;
  };
  const auto enter = [&](const std::string& name, int i, bool is_constant) {
    const Output initial = loop.input(i);
    // One iteration at a time, since here each is a step.
    const Attrs attrs{{"T", initial.dtype()},
                      {"frame_name", loop.name()},
                      {"is_constant", is_constant},
                      {"parallel_iterations", int64_t{1}}};
    NodeDef& proto = add(is_constant && body.arguments[i].is_ref() ? "RefEnter" : "Enter", name, attrs);
    write_inputs({&initial, 1}, loop.control_inputs(), to, outer_pivot, proto);
  };

  for (int i = 0; i < loop.output_count(); ++i) {
    if (is_carried(loop, i)) continue;
    for (const Node* argument : {test.arguments[i].node, body.arguments[i].node}) {
      enter(argument->name(), i, /*is_constant=*/true);
      invariants_.insert(argument);
    }
  }
  std::vector<std::string> exits;
  for (int i = 0; i < loop.output_count(); ++i) {
    if (!is_carried(loop, i)) {
      exits.push_back(spell(loop.input(i), to));
      continue;
    }
    const Attrs type{{"T", loop.output_dtype(i)}};
    const std::string& merge = test.arguments[i].node->name();
    const std::string entrance = part_name(loop, "Enter", i);
    const std::string fork = part_name(loop, "Switch", i);
    const std::string next = part_name(loop, "NextIteration", i);
    // TensorFlow can make zeros like a list only if it does not know that a list is a scalar.
    const bool is_list = loop.output_dtype(i) == DType::kVariant;
    const std::vector<Shape> shapes{is_list ? Shape() : test.arguments[i].shape(), Shape::scalar()};
    enter(entrance, i, /*is_constant=*/false);
    add("Merge", merge, {*type.begin(), {"N", int64_t{2}}, {"_output_shapes", shapes}},
        {to.spell(entrance), to.spell(next)});
    add("Switch", fork, type, {to.spell(merge), to.spell(loop_cond)});
    add("Identity", body.arguments[i].node->name(), type, {to.spell(fork, 1, "output_true")});
    add("Exit", exit_name(loop, i), type, {to.spell(fork, 0, "output_false")});
    write_inputs({&body.results[i], 1}, body.targets, to, body_pivot, add("NextIteration", next, type));
    exits.push_back(to.spell(exit_name(loop, i)));
  }
  write_inputs(test.results, test.targets, to, test_pivot, add("LoopCond", loop_cond, {}));
  write_block(test, to, test_pivot);
  write_block(body, to, body_pivot);
  add("IdentityN", loop.name(), {{"T", loop.attr("T")}}, exits);
}

}  // namespace tensormill
