// The parts that branches and loops are built from, here and in their gradients. The graph owns each Fork and
// WhileLoop. One thread at a time may build in one, or differentiate it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "graph/scope.h"

namespace tensormill {

class Fork;
class WhileLoop;

// `value`, as a node in `context` reads it.
Output capture(FlowContext* context, Output value);

// If `value` is the entrance of an outer tensor into a branch or loop, that tensor. Otherwise none.
Output outer_value(Output value);

// Whether `value` stands for a variable that a finished loop around it may assign.
bool is_assigned_in_loop(Output value);

// While it lasts, new nodes go into `context`, free of the thread's control dependencies.
class ContextScope : public SavedScope {
 public:
  ContextScope(Graph& graph, FlowContext* context);
};

// A context that outer tensors enter once each, when a node first reads them.
class Block : public FlowContext {
 public:
  Block(Graph& graph, FlowContext* parent) : FlowContext(parent), graph_(graph) {}

  Graph& graph() const { return graph_; }
  Output capture(Output value);
  Output outer_value(Output entrance) const;
  void admit(NodeSpec& spec) override;

 protected:
  // Something with the value of an outer tensor, but one step nearer; or the tensor itself if it can enter as it is.
  virtual Output approach(Output value);

  // Adds the entrance for a tensor of the parent context.
  virtual Output enter(Output outer) = 0;

  void note_entrance(Output entrance, Output outer);

 private:
  Graph& graph_;
  absl::flat_hash_map<Output, Output> captured_;
  absl::flat_hash_map<Output, Output> outer_values_;
};

// One side of a Fork. Its entrances are Switch nodes.
class Branch final : public Block {
 public:
  Branch(Graph& graph, FlowContext* parent, Fork& fork, bool side) : Block(graph, parent), fork_(fork), side_(side) {}

  bool side() const { return side_; }
  Output predicate() const;
  Branch& sibling() const;

  // The branch that runs under the same condition within another context. It can read this one's tensors.
  Branch& copy_in(FlowContext* context);

  // In the parent context: `here` if this branch ran, and `there` if its sibling did.
  Output merge(Output here, Output there);

  // Adds a Switch of the caller's choice as an entrance, with the thread's device and control dependencies. Its
  // predicate must have the value of the Fork's.
  Node& add_switch(const OpDef& op, const std::string& name, std::vector<Output> inputs);

  void admit(NodeSpec& spec) override;
  bool is_function() const override { return false; }

 private:
  friend class Fork;

  Output approach(Output value) override;
  Output enter(Output outer) override;
  Node& pivot();

  Fork& fork_;
  bool side_;
  Node* pivot_ = nullptr;  // Runs only if the branch does. Nodes without inputs wait for it.
};

// A predicate and its two branches, in the thread's scope.
class Fork {
 public:
  explicit Fork(Output predicate);

  // One that adds no nodes until a branch needs them, for Switches that are made elsewhere.
  Fork(Output predicate, FlowContext* parent);

  Branch& branch(bool side) { return branches_[side ? 1 : 0]; }

 private:
  friend class Branch;

  std::array<Branch, 2> branches_;
  Output predicate_;
  Fork* original_ = nullptr;  // If this is a copy.
  absl::flat_hash_map<FlowContext*, Fork*> copies_;
};

// The test or the body of a WhileLoop. Its entrances are arguments.
class LoopBlock final : public Block {
 public:
  LoopBlock(Graph& graph, WhileLoop& loop) : Block(graph, graph.scope().context), loop_(loop) {}

  WhileLoop& loop() const { return loop_; }
  void admit(NodeSpec& spec) override;
  bool is_function() const override { return true; }

 private:
  friend class WhileLoop;

  Output approach(Output value) override;
  Output enter(Output outer) override;

  WhileLoop& loop_;
};

// A While node in the making, in the thread's scope. It can still gain variables once it is finished.
class WhileLoop {
 public:
  struct Variable {
    Output initial;
    Output test_argument;
    Output argument;
    Output next;

    bool is_invariant() const { return next == argument; }
  };

  // Each gives a stand-in for a tensor that is out of the body's reach, or none to capture it as usual.
  struct Substitution {
    std::function<Output(Output)> for_elements;
    std::function<Output(Output)> for_extents;  // Tried first, for a node that only measures the tensor.
  };

  explicit WhileLoop(Graph& graph);

  // The loop that a While node runs.
  static WhileLoop& of(const Node& node);

  LoopBlock& test() { return test_; }
  LoopBlock& body() { return body_; }
  Node* node() const { return node_; }  // Null until it is finished.

  int size() const { return static_cast<int>(variables_.size()); }
  Variable variable(int index) const { return variables_[index]; }

  // These give the new variable's index. A variable is invariant until set_next().
  int add_variable(Output initial, const Shape& shape);
  int add_counter(DType dtype);
  int add_invariant(Output outer);  // It stays so, and its arguments are entrances.

  void set_next(int index, Output next);
  void set_substitution(Substitution substitution) { substitution_ = std::move(substitution); }

  // Makes the whole loop wait for an outer node.
  void run_after(Node* outer) { control_inputs_.push_back(outer); }

  // Makes the test or the body run one of its nodes whenever it runs.
  void add_target(Node& node);

  // `name` is as for create_node().
  Node& finish(Output proceed, int64_t parallel_iterations, const std::string& name = "");

  // Outputs of a finished loop that it gains on first use: the number of iterations, and a list of the values that a
  // tensor of the body took, the last on top.
  Output trip_count();
  Output history(Output value);

 private:
  friend class LoopBlock;

  int add_arguments(Output initial, const Shape& shape, const std::string& op);
  int invariant_for(Output outer);
  std::vector<Output> initial_values() const;
  Attrs publish();

  Graph& graph_;
  std::string prefix_;
  LoopBlock test_;
  LoopBlock body_;
  Function test_function_;
  Function body_function_;
  std::vector<Variable> variables_;
  std::vector<Node*> control_inputs_;
  Substitution substitution_;
  Node* node_ = nullptr;
  Output trip_count_;
  absl::flat_hash_map<Output, int> invariants_;
  absl::flat_hash_map<Output, Output> histories_;
};

// At the level of the enclosing function: `changed` if the branches around it ran, and otherwise `original`.
Output merge_out_of_branches(Output changed, Output original);

}  // namespace tensormill
