#include "models/cond_contexts.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/control_flow_blocks.h"
#include "graph/op_def.h"
#include "tensormill/control_flow.pb.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

const Branch* branch_of(const FlowContext* context) { return dynamic_cast<const Branch*>(context); }

// TensorFlow sends a Merge's gradient by position, to the false branch and then to the true one.
bool merges_in_order(const Node& merge, const Branch& first) {
  return merge.inputs().size() == 2 && !first.side() && merge.input(1).node->context() == &first.sibling();
}

Output without_identities(Output value) {
  while (value.node->type() == "Identity") value = value.node->input(0);
  return value;
}

// Whether the node runs exactly when its branch does, and needs nothing but the predicate.
bool is_pivot(const Node& node, const Branch& branch) {
  if (node.type() != "Identity" || !node.control_inputs().empty()) return false;
  const Node& gate = *node.input(0).node;
  return gate.type() == "Switch" && node.input(0).index == (branch.side() ? 1 : 0) &&
         without_identities(gate.input(0)) == without_identities(gate.input(1)) &&
         without_identities(gate.input(1)) == without_identities(branch.predicate());
}

class ContextWriter {
 public:
  ContextWriter(const Graph& graph, tensorflow::MetaGraphDef& message) : graph_(graph), message_(message) {
    for (int id = 0; id < graph.size(); ++id) {
      Node& node = graph.node(id);
      if (enclosing_function(node.context()) != nullptr) continue;
      if (const Branch* branch = branch_of(node.context())) contents_of(branch).nodes.push_back(&node);
      if (!node.type().ends_with("Merge") || node.inputs().empty()) continue;
      const Branch* first = branch_of(node.input(0).node->context());
      if (first != nullptr && !merges_in_order(node, *first)) misread_.insert({first, &first->sibling()});
    }
  }

  void write() && {
    for (const Branch* branch : described_within(nullptr)) {
      tensorflow::CondContextDef proto;
      write(*branch, proto);
      (*message_.mutable_collection_def())["cond_context"].mutable_bytes_list()->add_value(proto.SerializeAsString());
    }
  }

 private:
  struct Contents {
    std::vector<Node*> nodes;
    std::vector<const Branch*> branches;
  };

  Contents& contents_of(const Branch* branch) {
    const auto [entry, is_new] = contents_.try_emplace(branch);
    if (is_new && branch != nullptr) contents_of(branch_of(branch->parent())).branches.push_back(branch);
    return entry->second;
  }

  std::vector<const Branch*> described_within(const Branch* outer) {
    std::vector<const Branch*> branches = contents_of(outer).branches;
    std::erase_if(branches, [&](const Branch* branch) { return misread_.contains(branch); });
    return branches;
  }

  void write(const Branch& branch, tensorflow::CondContextDef& proto) {
    const std::vector<Node*>& nodes = contents_of(&branch).nodes;
    const std::string name = fmt::format("{}/branch_{}", branch.predicate().node->name(), count_++);
    const auto pivot = std::ranges::find_if(nodes, [&](const Node* node) { return is_pivot(*node, branch); });
    proto.set_context_name(name);
    proto.set_pred_name(branch.predicate().name());
    proto.set_pivot_name(pivot != nodes.end() ? (*pivot)->output(0).name() : add_pivot(branch, name));
    proto.set_branch(branch.side() ? 1 : 0);

    tensorflow::ValuesDef& values = *proto.mutable_values_def();
    for (Node* node : nodes) {
      for (const Output output : node->outputs()) {
        values.add_values(output.name());
        const Output outer = branch.outer_value(output);
        if (outer && values.mutable_external_values()->insert({outer.name(), output.name()}).second) {
          values.add_values(outer.name());
        }
      }
    }
    for (const Branch* inner : described_within(&branch)) {
      write(*inner, *proto.add_nested_contexts()->mutable_cond_ctxt());
    }
  }

  std::string add_pivot(const Branch& branch, const std::string& scope) {
    const auto add = [&](const std::string& op, const std::vector<std::string>& inputs) {
      std::string name = fmt::format("{}/{}", scope, op);
      while (graph_.find(name) != nullptr) name += '_';
      tensorflow::NodeDef& node = *message_.mutable_graph_def()->add_node();
      node.set_name(name);
      node.set_op(op);
      node.mutable_input()->Add(inputs.begin(), inputs.end());
      (*node.mutable_attr())["T"].set_type(tensorflow::DT_BOOL);
      return name;
    };
    const std::string gate = add("Switch", {branch.predicate().name(), branch.predicate().name()});
    return add("Identity", {branch.side() ? gate + ":1" : gate}) + ":0";
  }

  const Graph& graph_;
  tensorflow::MetaGraphDef& message_;
  std::map<const Branch*, Contents> contents_;  // Null is the whole graph.
  std::set<const Branch*> misread_;             // Joined by a Merge that no cond made.
  int count_ = 0;
};

}  // namespace

void add_cond_contexts(const Graph& graph, tensorflow::MetaGraphDef& message) { ContextWriter(graph, message).write(); }

}  // namespace tensormill
