#include "graph/control_flow_blocks.h"

#include <algorithm>
#include <utility>

#include "graph/expression.h"
#include "graph/op_def.h"
#include "graph/tensor_lists.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

// Adds a node whose inputs stay as they are, though it belongs to `context`.
Node& add_entrance(Graph& graph, FlowContext* context, const std::string& op, const std::string& name, NodeSpec spec) {
  spec.op = &OpRegistry::global().find(op);
  spec.name = graph.unique_name(name);
  spec.context = context;
  return graph.add_node(std::move(spec));
}

// The smallest tensor of the same dtype and static shape.
Output filler_like(Output value) {
  if (value.dtype() == DType::kVariant) return empty_list(value.graph(), DType::kFloat32, {});
  Dims dims = value.shape().dims();
  std::ranges::replace(dims, kUnknown, 0);
  return apply("Fill", {int_vector(value.graph(), dims, DType::kInt64), scalar_like(value, 0)});
}

}  // namespace

Output capture(FlowContext* context, Output value) {
  if (auto* block = dynamic_cast<Block*>(context)) return block->capture(value);
  check_visible(*value.node, context);
  return value;
}

Output outer_value(Output value) {
  const auto* block = dynamic_cast<const Block*>(value.node->context());
  return block != nullptr ? block->outer_value(value) : Output{};
}

bool is_assigned_in_loop(Output value) {
  // What an inner loop captures, those around it capture too.
  const WhileLoop* outermost = nullptr;
  for (FlowContext* context = value.node->context(); context != nullptr; context = context->parent()) {
    const auto* block = dynamic_cast<LoopBlock*>(context);
    if (block != nullptr && block->loop().node() != nullptr) outermost = &block->loop();
  }
  const Node* variable = outermost != nullptr ? variable_behind(value) : nullptr;
  return variable != nullptr && std::ranges::any_of(outermost->node()->inputs(), [&](Output input) {
           return input.is_ref() && variable_behind(input) == variable;
         });
}

ContextScope::ContextScope(Graph& graph, FlowContext* context) : SavedScope(graph) {
  (*this)->context = context;
  (*this)->control_inputs.clear();
}

Output Block::capture(Output value) {
  if (&value.graph() != &graph_) throw invalid_argument("'{}' is from another graph", value.name());
  if (encloses(this, value.node->context())) {
    check_visible(*value.node, this);
    return value;
  }
  if (const auto known = captured_.find(value); known != captured_.end()) return known->second;
  Output inner;
  if (const Output nearer = approach(value); nearer != value) {
    inner = capture(nearer);
  } else {
    inner = enter(value);
    note_entrance(inner, value);
  }
  return captured_[value] = inner;
}

void Block::note_entrance(Output entrance, Output outer) {
  const auto lock = graph_.lock();  // Sessions read this map too.
  outer_values_[entrance] = outer;
}

Output Block::outer_value(Output entrance) const {
  const auto lock = graph_.lock();
  const auto known = outer_values_.find(entrance);
  return known != outer_values_.end() ? known->second : Output{};
}

Output Block::approach(Output value) { return tensormill::capture(parent(), value); }

void Block::admit(NodeSpec& spec) {
  const SavedScope scope(graph_);
  scope->prefix = spec.name + "/";
  for (Output& input : spec.inputs) {
    if (input) input = capture(input);
  }

  auto* function = dynamic_cast<LoopBlock*>(enclosing_function(this));
  std::erase_if(spec.control_inputs, [&](Node* control) {
    if (function == nullptr || encloses(function, control->context())) return false;
    function->loop().run_after(control);
    return true;
  });
}

Output Branch::predicate() const { return fork_.predicate_; }

Branch& Branch::sibling() const { return fork_.branch(!side_); }

Branch& Branch::copy_in(FlowContext* context) {
  if (context == parent()) return *this;
  if (!fork_.copies_.contains(context)) {
    const ContextScope there(graph(), context);
    Fork& copy = graph().own<Fork>(fork_.predicate_);
    copy.original_ = &fork_;
    fork_.copies_[context] = &copy;
  }
  return fork_.copies_[context]->branch(side_);
}

Output Branch::merge(Output here, Output there) {
  std::vector<Output> inputs{sibling().capture(there), capture(here)};
  if (!side_) std::swap(inputs[0], inputs[1]);
  const ContextScope outside(graph(), parent());
  return tensormill::apply("Merge", std::move(inputs));
}

void Branch::admit(NodeSpec& spec) {
  Block::admit(spec);
  if (!spec.inputs.empty()) return;
  // A stored node brings its own pivot. A Switch is none, since it runs whichever way it goes.
  const auto is_pivot = [&](Node* node) { return node->context() == this && node->op().role() != Role::kSwitch; };
  if (pivot_ != nullptr || std::ranges::none_of(spec.control_inputs, is_pivot)) spec.control_inputs.push_back(&pivot());
}

Node& Branch::pivot() {
  if (pivot_ == nullptr) {
    const std::string name = graph().scope().prefix + (side_ ? "switch_t" : "switch_f");
    pivot_ = &add_entrance(graph(), this, "Identity", name, {.inputs = {capture(fork_.predicate_)}});
  }
  return *pivot_;
}

Node& Branch::add_switch(const OpDef& op, const std::string& name, std::vector<Output> inputs) {
  const Scope& scope = graph().scope();
  NodeSpec spec{&op, name, std::move(inputs), scope.control_inputs, {}, scope.device, parent()};
  if (parent() != nullptr) parent()->admit(spec);
  spec.context = this;
  Node& node = graph().add_node(std::move(spec));
  note_entrance(node.output(side_ ? 1 : 0), node.input(0));
  return node;
}

Output Branch::approach(Output value) {
  Branch* original = fork_.original_ != nullptr ? &fork_.original_->branch(side_) : nullptr;
  if (original == nullptr || value.node->context() != original || !encloses(enclosing_function(original), this)) {
    return Block::approach(value);
  }
  // The way here may lead into a loop, which a dead input would stop altogether.
  if (const Output outer = original->outer_value(value)) return outer;
  if (const Output handle = handle_outside(*original, value)) return handle;
  const ContextScope scope(graph(), &original->sibling());
  return original->merge(value, filler_like(value));
}

Output Branch::enter(Output outer) {
  const std::string op = outer.is_ref() ? "RefSwitch" : "Switch";
  NodeSpec spec{.inputs = {outer, fork_.predicate_}, .device = outer.node->device()};
  return add_entrance(graph(), this, op, graph().scope().prefix + op, std::move(spec)).output(side_ ? 1 : 0);
}

Fork::Fork(Output predicate, FlowContext* parent)
    : branches_{Branch(predicate.graph(), parent, *this, false), Branch(predicate.graph(), parent, *this, true)},
      predicate_(predicate) {}

Fork::Fork(Output predicate) : Fork(predicate, predicate.graph().scope().context) {
  Graph& graph = predicate.graph();
  // The thread's control dependencies reach every node of both branches through these.
  Node& gate = create_node(graph, "Switch", {predicate, predicate});
  for (const bool side : {true, false}) {
    const std::string name = graph.scope().prefix + (side ? "switch_t" : "switch_f");
    NodeSpec spec{.inputs = {gate.output(side ? 1 : 0)}, .device = gate.device()};
    branch(side).pivot_ = &add_entrance(graph, &branch(side), "Identity", name, std::move(spec));
  }
  predicate_ = create_node(graph, "Identity", {predicate}, {}, "pred_id").output(0);
}

void LoopBlock::admit(NodeSpec& spec) {
  const auto measures = [](const ArgDef& input) { return input.use == ArgDef::Use::kMeasured; };
  if (this == &loop_.body() && loop_.substitution_.for_extents && std::ranges::all_of(spec.op->inputs(), measures)) {
    const SavedScope scope(graph());
    scope->prefix = spec.name + "/";
    for (Output& input : spec.inputs) {
      if (const Output stand_in = input ? loop_.substitution_.for_extents(input) : input) input = stand_in;
    }
  }
  Block::admit(spec);
}

Output LoopBlock::approach(Output value) {
  const bool may_substitute = this == &loop_.body() && loop_.substitution_.for_elements;
  const Output stand_in = may_substitute ? loop_.substitution_.for_elements(value) : Output{};
  return stand_in ? stand_in : Block::approach(value);
}

Output LoopBlock::enter(Output outer) {
  const WhileLoop::Variable variable = loop_.variable(loop_.invariant_for(outer));
  return this == &loop_.body() ? variable.argument : variable.test_argument;
}

WhileLoop::WhileLoop(Graph& graph)
    : graph_(graph), prefix_(graph.scope().prefix), test_(graph, *this), body_(graph, *this) {}

WhileLoop& WhileLoop::of(const Node& node) {
  const std::vector<Output>& arguments = node.attr<const Function*>("body")->arguments;
  const auto* body = arguments.empty() ? nullptr : dynamic_cast<LoopBlock*>(arguments.front().node->context());
  if (body == nullptr || body->loop().node_ != &node) {
    throw node.blame(unimplemented("This loop was not built by while_loop"));
  }
  return body->loop();
}

int WhileLoop::add_arguments(Output initial, const Shape& shape, const std::string& op) {
  const auto argument = [&](LoopBlock& block, const std::string& name) {
    NodeSpec spec{.attrs = {{"T", initial.dtype()}, {"index", int64_t{size()}}, {"shape", shape}}};
    return add_entrance(graph_, &block, op, prefix_ + name + std::to_string(size()), std::move(spec)).output(0);
  };
  Variable variable{initial, argument(test_, "cond_arg_"), argument(body_, "arg_")};
  variable.next = variable.argument;
  const auto lock = graph_.lock();  // Sessions follow handles through the variables.
  variables_.push_back(variable);
  return size() - 1;
}

int WhileLoop::add_variable(Output initial, const Shape& shape) {
  return add_arguments(capture(body_.parent(), initial), shape, "_Arg");
}

int WhileLoop::add_counter(DType dtype) {
  const ContextScope scope(graph_, body_.parent());
  const int index = add_variable(int_scalar(graph_, 0, dtype), Shape::scalar());
  scope->context = &body_;
  set_next(index, variable(index).argument + 1);
  return index;
}

int WhileLoop::add_invariant(Output outer) {
  const int index = add_variable(outer, outer.shape());
  const Variable& variable = variables_[index];
  test_.note_entrance(variable.test_argument, variable.initial);
  body_.note_entrance(variable.argument, variable.initial);
  return index;
}

void WhileLoop::add_target(Node& node) {
  (encloses(&test_, node.context()) ? test_function_ : body_function_).targets.push_back(&node);
}

int WhileLoop::invariant_for(Output outer) {
  if (!invariants_.contains(outer)) {
    const int index = add_arguments(outer, outer.shape(), outer.is_ref() ? "_RefArg" : "_Arg");
    invariants_[outer] = index;
    set_next(index, variable(index).argument);
  }
  return invariants_[outer];
}

void WhileLoop::set_next(int index, Output next) {
  const Output inner = body_.capture(next);
  variables_[index].next = inner;
  if (node_ == nullptr) return;
  const auto lock = graph_.lock();
  Attrs attrs = publish();
  attrs.emplace("parallel_iterations", node_->attr("parallel_iterations"));
  node_->redefine(initial_values(), std::move(attrs));
}

std::vector<Output> WhileLoop::initial_values() const {
  std::vector<Output> values;
  for (const Variable& variable : variables_) values.push_back(variable.initial);
  return values;
}

// Brings the two functions up to date with the variables, and gives the attributes that describe them.
Attrs WhileLoop::publish() {
  test_function_.arguments.clear();
  body_function_.arguments.clear();
  body_function_.results.clear();
  std::vector<Shape> shapes;
  for (const Variable& variable : variables_) {
    test_function_.arguments.push_back(variable.test_argument);
    body_function_.arguments.push_back(variable.argument);
    body_function_.results.push_back(variable.next);
    shapes.push_back(variable.argument.node->attr<Shape>("shape"));
  }
  return {{"cond", &std::as_const(test_function_)},
          {"body", &std::as_const(body_function_)},
          {"output_shapes", std::move(shapes)}};
}

Node& WhileLoop::finish(Output proceed, int64_t parallel_iterations, const std::string& name) {
  test_function_.results = {test_.capture(proceed)};
  test_function_.name = graph_.unique_name(prefix_ + "cond_function");
  body_function_.name = graph_.unique_name(prefix_ + "body_function");
  substitution_ = {};
  Attrs attrs = publish();
  attrs.emplace("parallel_iterations", parallel_iterations);

  const SavedScope scope(graph_);
  scope->prefix = prefix_;
  scope->context = body_.parent();
  for (Node* control : control_inputs_) {
    if (std::ranges::count(scope->control_inputs, control) == 0) scope->control_inputs.push_back(control);
  }
  node_ = &create_node(graph_, "While", initial_values(), std::move(attrs), name);
  return *node_;
}

Output WhileLoop::trip_count() {
  if (!trip_count_) {
    const SavedScope scope(graph_);
    scope->prefix = prefix_;
    scope->device = node_->device();
    trip_count_ = node_->output(add_counter(DType::kInt32));
  }
  return trip_count_;
}

Output WhileLoop::history(Output value) {
  if (!histories_.contains(value)) {
    const ContextScope scope(graph_, body_.parent());
    scope->prefix = prefix_;  // An export of the loop's name scope must have all that the loop takes.
    scope->device = node_->device();
    const int index = add_variable(empty_list(graph_, value.dtype(), value.shape()), Shape::scalar());
    const Output list = variable(index).argument;
    scope->context = value.node->context();
    set_next(index, merge_out_of_branches(push(list, value), list));
    histories_[value] = node_->output(index);
  }
  return histories_[value];
}

Output merge_out_of_branches(Output changed, Output original) {
  while (auto* branch = dynamic_cast<Branch*>(changed.node->context())) changed = branch->merge(changed, original);
  return changed;
}

}  // namespace tensormill
