#include "runtime/loop_pruning.h"

#include <absl/container/flat_hash_map.h>

#include <utility>
#include <vector>

#include "graph/op_def.h"

namespace tensormill {
namespace {

bool is_loop(const Node& node) { return node.op().role() == Role::kLoop; }

class Search {
 public:
  explicit Search(const Signature& signature) : seen_(signature.feeds.begin(), signature.feeds.end()) {
    for (const Output& fetch : signature.fetches) need(fetch);
    for (Node* target : signature.targets) need(*target);
  }

  Search& run() {
    while (!pending_.empty()) {
      const Output output = pending_.back();
      pending_.pop_back();
      if (visited_.insert(output.node).second) visit_node(*output.node);
      if (output.index != kWholeNode) visit_output(output);
    }
    return *this;
  }

  LoopVariables take_variables() { return std::move(variables_); }
  std::vector<Node*> nodes() const { return {visited_.begin(), visited_.end()}; }

 private:
  static constexpr int kWholeNode = -1;

  void need(Output output) {
    if (seen_.insert(output).second) pending_.push_back(output);
  }

  // To wait for a loop itself is to wait for all of it.
  void need(Node& node) {
    need({&node, kWholeNode});
    if (!is_loop(node)) return;
    for (const Output& output : node.outputs()) need(output);
  }

  void visit_output(Output output) {
    if (const auto found = variable_of_argument_.find(output); found != variable_of_argument_.end()) {
      need_variable(found->second);
    } else if (is_loop(*output.node)) {
      need_variable(output);
    }
  }

  void need_variable(Output variable) {
    variables_.insert(variable);
    need(variable.node->input(variable.index));
    need(variable.node->attr<const Function*>("body")->results[variable.index]);
  }

  void visit_node(Node& node) {
    for (Node* control : node.control_inputs()) need(*control);
    if (!is_loop(node)) {
      for (const Output& input : node.inputs()) need(input);
      return;
    }
    for (const char* name : {"cond", "body"}) {
      const Function& function = *node.attr<const Function*>(name);
      for (const Output& output : node.outputs()) variable_of_argument_[function.arguments[output.index]] = output;
      for (Node* target : function.targets) need(*target);
    }
    need(node.attr<const Function*>("cond")->results.front());
  }

  absl::flat_hash_set<Output> seen_;
  absl::flat_hash_set<Node*> visited_;
  std::vector<Output> pending_;
  absl::flat_hash_map<Output, Output> variable_of_argument_;
  LoopVariables variables_;
};

}  // namespace

LoopVariables needed_loop_variables(const Signature& signature) { return Search(signature).run().take_variables(); }

std::vector<Node*> needed_nodes(const Signature& signature) { return Search(signature).run().nodes(); }

}  // namespace tensormill
