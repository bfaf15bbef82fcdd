#include "models/frozen_uses.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <deque>

#include "formats/tensor_proto.h"
#include "graph/op_def.h"
#include "models/sub_graph.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::AttrValue;
using tensorflow::FunctionDef;
using tensorflow::NodeDef;
using Nodes = google::protobuf::RepeatedPtrField<NodeDef>;

constexpr int64_t kMostCopiedNodes = 2'000'000;  // It also ends a recursion.

// A node's name and an output's place, or the name of a function's argument and zero.
using TensorKey = std::pair<std::string, int>;

TensorKey key_of(const std::string& input) {
  int index = 0;
  const size_t colon = input.rfind(':');
  if (colon != std::string::npos && !absl::SimpleAtoi(input.substr(colon + 1), &index)) index = 0;
  return {std::string(node_of_input(input)), index};
}

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) > 0;
}

bool is_control(const std::string& input) { return input.starts_with('^'); }
AttrValue& attr(NodeDef& node, const std::string& name) { return (*node.mutable_attr())[name]; }

void set_listed_type(NodeDef& node, const std::string& name, int place, tensorflow::DataType type) {
  AttrValue::ListValue& list = *attr(node, name).mutable_list();
  if (place < 0 || place >= list.type_size()) throw invalid_argument("'{}' has too few types in {}", node.name(), name);
  list.set_type(place, type);
}

// What a tensor holds that was a reference or a handle.
struct Frozen {
  std::string variable;
  tensorflow::DataType type;
  bool was_resource;
  bool is_in_branch = false;
};

// The graph's own nodes, or those of one node's copy of a function.
struct Body {
  explicit Body(Nodes& own_nodes) : nodes(own_nodes) {
    for (NodeDef& node : nodes) {
      names.insert(node.name());
      for (int slot = 0; slot < node.input_size(); ++slot) {
        if (!is_control(node.input(slot))) uses[key_of(node.input(slot))].emplace_back(&node, slot);
      }
    }
  }

  std::string spelling(const NodeDef& node) const { return function ? node.name() + ":output:0" : node.name(); }

  NodeDef& add(std::string name, const std::string& op) {
    while (!names.insert(name).second) name += '_';
    NodeDef& node = *nodes.Add();
    node.set_name(name);
    node.set_op(op);
    return node;
  }

  // An Identity of an input. A constant that waits for it is in the same branch and loop as the node.
  NodeDef& add_gate(const NodeDef& node, int slot, const Frozen& frozen) {
    NodeDef& gate = add(node.name() + "/frozen", "Identity");
    gate.add_input(node.input(slot));
    attr(gate, "T").set_type(frozen.type);
    return gate;
  }

  std::string add_constant(const NodeDef& gate, const Tensor& value) {
    NodeDef& node = add(gate.name() + "/Const", "Const");
    node.add_input('^' + gate.name());
    attr(node, "dtype").set_type(static_cast<tensorflow::DataType>(value.dtype()));
    to_proto(value, *attr(node, "value").mutable_tensor());
    return spelling(node);
  }

  // Gives a node another op and other inputs. It keeps its control inputs, and its consumers if it has an output.
  void replace(NodeDef& node, const std::string& op, std::vector<std::string> inputs) {
    std::ranges::copy_if(node.input(), std::back_inserter(inputs), is_control);
    node.set_op(op);
    node.clear_attr();
    node.mutable_input()->Assign(inputs.begin(), inputs.end());
    replaced.insert(&node);
    if (function == nullptr) return;
    for (const auto& [consumer, slot] : uses[{node.name(), 0}]) {
      if (slot < consumer->input_size() && node_of_input(consumer->input(slot)) == node.name() &&
          !is_control(consumer->input(slot))) {
        consumer->set_input(slot, spelling(node));
      }
    }
    for (auto& [result, source] : *function->mutable_ret()) {
      if (node_of_input(source) == node.name()) source = spelling(node);
    }
  }

  Nodes& nodes;
  absl::flat_hash_set<std::string> names;
  std::map<TensorKey, std::vector<std::pair<NodeDef*, int>>> uses;
  absl::flat_hash_set<TensorKey> frozen;
  absl::flat_hash_set<const NodeDef*> replaced;

  FunctionDef* function = nullptr;
  Body* outer = nullptr;
  NodeDef* caller = nullptr;
};

class Rewriter {
 public:
  explicit Rewriter(tensorflow::GraphDef& graph) : graph_(graph) {
    bodies_.emplace_back(*graph.mutable_node());
    for (const FunctionDef& function : graph.library().function()) functions_[function.signature().name()] = &function;
  }

  void rewrite(const std::map<std::string, FrozenVariable>& variables) {
    for (const auto& [name, variable] : variables) {
      mark(bodies_.front(), {name, 0},
           {name, static_cast<tensorflow::DataType>(variable.dtype), variable.was_resource});
    }
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [body, key, frozen] = pending_.front();
      for (const auto& [node, slot] : body->uses[key]) {
        if (!body->replaced.contains(node)) use(*body, *node, slot, frozen);
      }
      if (body->function != nullptr) pass_out(*body, key, frozen);
    }
    for (const auto& [body, merge] : merged_handles_) {
      for (const std::string& input : merge->input()) {
        if (is_control(input) || body->frozen.contains(key_of(input))) continue;
        throw invalid_argument("'{}' may give a frozen variable or another: freeze both or neither", merge->name());
      }
    }
  }

 private:
  struct Mark {
    Body* body;
    TensorKey key;
    Frozen frozen;
  };

  void mark(Body& body, const TensorKey& key, const Frozen& frozen) {
    if (body.frozen.insert(key).second) pending_.push_back({&body, key, frozen});
  }

  void use(Body& body, NodeDef& node, int slot, Frozen frozen) {
    const OpDef* op = OpRegistry::global().find_or_null(node.op());
    const bool writes = op != nullptr && slot < op->inputs().size() && op->inputs()[slot].is_variable() &&
                        (op->role() == Role::kAssign || op->role() == Role::kUpdate || op->role() == Role::kDestroy);
    if (writes) {
      replace_write(body, node, slot, frozen, !op->outputs().empty());
    } else if (pass_along(body, node, slot, frozen) || pass_in(body, node, slot, frozen)) {
      for (const char* stale : {"_output_shapes", "_read_only_resource_inputs"}) node.mutable_attr()->erase(stale);
    } else if (!replace_read(body, node, frozen) && frozen.was_resource) {
      throw unimplemented("Cannot freeze the variable '{}', whose handle goes to '{}' ({})", frozen.variable,
                          node.name(), node.op());
    }
  }

  bool pass_along(Body& body, NodeDef& node, int slot, Frozen frozen) {
    const bool took_ref = node.op().starts_with("Ref");
    const std::string op = node.op().substr(took_ref ? 3 : 0);
    if (op == "IdentityN") {
      set_listed_type(node, "T", slot, frozen.type);
      mark(body, {node.name(), slot}, frozen);
      return true;
    }
    if (!is_one_of(op, {"Identity", "Switch", "Merge", "Enter", "Exit", "NextIteration"})) return false;
    if (op == "Switch" && slot > 0) return false;
    node.set_op(op);
    attr(node, "T").set_type(frozen.type);
    frozen.is_in_branch |= op == "Switch";
    mark(body, {node.name(), 0}, frozen);
    if (op == "Switch") mark(body, {node.name(), 1}, frozen);
    if (op == "Merge" && frozen.was_resource) merged_handles_.emplace_back(&body, &node);
    return true;
  }

  bool pass_in(Body& body, NodeDef& node, int slot, Frozen frozen) {
    std::vector<std::string*> callees;
    const auto add_callee = [&](const char* name) {
      callees.push_back(attr(node, name).mutable_func()->mutable_name());
    };
    if (is_one_of(node.op(), {"While", "StatelessWhile"})) {
      set_listed_type(node, "T", slot, frozen.type);
      auto& shapes = *attr(node, "output_shapes").mutable_list()->mutable_shape();
      if (frozen.was_resource && slot < shapes.size()) {
        shapes[slot].Clear();
        shapes[slot].set_unknown_rank(true);
      }
      add_callee("cond");
      add_callee("body");
      mark(body, {node.name(), slot}, frozen);
    } else if (is_one_of(node.op(), {"If", "StatelessIf", "Case", "StatelessCase"})) {
      if (slot-- == 0) return false;
      set_listed_type(node, "Tin", slot, frozen.type);
      frozen.is_in_branch = true;
      if (node.op().ends_with("If")) {
        add_callee("then_branch");
        add_callee("else_branch");
      } else {
        for (auto& branch : *attr(node, "branches").mutable_list()->mutable_func())
          callees.push_back(branch.mutable_name());
      }
    } else if (is_one_of(node.op(), {"PartitionedCall", "StatefulPartitionedCall"})) {
      set_listed_type(node, "Tin", slot, frozen.type);
      add_callee("f");
    } else if (functions_.contains(node.op())) {
      callees.push_back(node.mutable_op());
    }

    for (std::string* name : callees) {
      Body& callee = own_copy(body, node, *name);
      auto& arguments = *callee.function->mutable_signature()->mutable_input_arg();
      if (slot >= arguments.size()) throw invalid_argument("'{}' has more inputs than its function", node.name());
      retype(arguments[slot], frozen);
      mark(callee, {arguments[slot].name(), 0}, frozen);
    }
    return !callees.empty();
  }

  void pass_out(Body& body, const TensorKey& key, Frozen frozen) {
    if (body.caller->op().ends_with("If") || body.caller->op().ends_with("Case")) frozen.is_in_branch = false;
    auto& results = *body.function->mutable_signature()->mutable_output_arg();
    for (int place = 0; place < results.size(); ++place) {
      const auto source = body.function->ret().find(results[place].name());
      if (source == body.function->ret().end() || key_of(source->second) != key) continue;
      retype(results[place], frozen);
      if (body.caller->op().ends_with("While") || !frozen.was_resource) continue;
      if (body.caller->attr().contains("Tout")) set_listed_type(*body.caller, "Tout", place, frozen.type);
      body.caller->mutable_attr()->erase("output_shapes");
      mark(*body.outer, {body.caller->name(), place}, frozen);
    }
  }

  static void retype(tensorflow::OpDef::ArgDef& argument, const Frozen& frozen) {
    std::string name = argument.name();
    argument.Clear();
    argument.set_name(std::move(name));
    argument.set_type(frozen.type);
  }

  // The body of the function that `name`, a field of the caller, names. It is copied first, for that caller alone.
  Body& own_copy(Body& outer, NodeDef& caller, std::string& name) {
    if (const auto found = copies_.find(&name); found != copies_.end()) return *found->second;
    if (!functions_.contains(name))
      throw not_found("The function '{}' of '{}' is not in the graph", name, caller.name());
    const FunctionDef& original = *functions_.at(name);
    copied_nodes_ += original.node_def_size() + 1;
    for (const Body* around = &outer; around != nullptr; around = around->outer) ++copied_nodes_;
    if (copied_nodes_ > kMostCopiedNodes) {
      throw resource_exhausted("The graph's functions are recursive, or expand to over {} nodes", kMostCopiedNodes);
    }

    // Its attributes, and those of its arguments, would describe the handles.
    FunctionDef& copy = *graph_.mutable_library()->add_function();
    *copy.mutable_signature() = original.signature();
    *copy.mutable_node_def() = original.node_def();
    *copy.mutable_ret() = original.ret();
    *copy.mutable_control_ret() = original.control_ret();
    name += fmt::format("_frozen_{}", copies_.size());
    while (functions_.contains(name)) name += '_';
    copy.mutable_signature()->set_name(name);
    functions_[name] = &copy;

    Body& body = bodies_.emplace_back(*copy.mutable_node_def());
    body.function = &copy;
    body.outer = &outer;
    body.caller = &caller;
    return *(copies_[&name] = &body);
  }

  static bool replace_read(Body& body, NodeDef& node, const Frozen& frozen) {
    const NodeDef old = node;
    const auto carry_over = [&](const std::string& from, const std::string& to) {
      if (old.attr().contains(from)) attr(node, to) = old.attr().at(from);
    };
    if (old.op() == "ReadVariableOp" || old.op() == "VariableShape") {
      body.replace(node, old.op() == "VariableShape" ? "Shape" : "Identity", {old.input(0)});
      attr(node, "T").set_type(frozen.type);
      carry_over("out_type", "out_type");
    } else if (old.op() == "VarIsInitializedOp" || old.op() == "IsVariableInitialized") {
      body.replace(node, "Identity", {body.add_constant(body.add_gate(old, 0, frozen), Tensor::scalar(true))});
      attr(node, "T").set_type(tensorflow::DT_BOOL);
    } else if (old.op() == "DisableCopyOnRead") {
      body.replace(node, "NoOp", {'^' + body.add_gate(old, 0, frozen).name()});
    } else if (old.op() == "ResourceGatherNd" && old.input_size() > 1) {
      body.replace(node, "GatherNd", {old.input(0), old.input(1)});
      attr(node, "Tparams").set_type(frozen.type);
      carry_over("Tindices", "Tindices");
    } else if (old.op() == "ResourceGather" && old.input_size() > 1) {
      const Tensor axis = Tensor::scalar<int64_t>(attr(node, "batch_dims").i());
      body.replace(node, "GatherV2",
                   {old.input(0), old.input(1), body.add_constant(body.add_gate(old, 0, frozen), axis)});
      attr(node, "Tparams").set_type(frozen.type);
      attr(node, "Taxis").set_type(tensorflow::DT_INT64);
      carry_over("Tindices", "Tindices");
      carry_over("batch_dims", "batch_dims");
    } else {
      return false;
    }
    return true;
  }

  void replace_write(Body& body, NodeDef& node, int slot, const Frozen& frozen, bool has_output) {
    const std::string cause = fmt::format("'{}' writes to the variable '{}'", node.name(), frozen.variable);
    if (!frozen.is_in_branch) {
      throw invalid_argument(
          "{}, which therefore cannot be frozen. Freeze a graph that is built for inference, or "
          "leave this variable out",
          cause);
    }
    const NodeDef& gate = body.add_gate(node, slot, frozen);
    NodeDef& failure = body.add(node.name() + "/Assert", "Assert");
    failure.add_input(body.add_constant(gate, Tensor::scalar(false)));
    failure.add_input(body.add_constant(gate, Tensor::scalar(cause + ", which is frozen")));
    attr(failure, "T").mutable_list()->add_type(tensorflow::DT_STRING);
    if (has_output) {
      body.replace(node, "Identity", {body.spelling(gate), '^' + failure.name()});
      attr(node, "T").set_type(frozen.type);
      mark(body, {node.name(), 0}, frozen);
    } else {
      body.replace(node, "NoOp", {'^' + failure.name()});
    }
  }

  tensorflow::GraphDef& graph_;
  absl::flat_hash_map<std::string, const FunctionDef*> functions_;
  std::deque<Body> bodies_;
  absl::flat_hash_map<const std::string*, Body*> copies_;
  std::deque<Mark> pending_;
  std::vector<std::pair<const Body*, const NodeDef*>> merged_handles_;
  int64_t copied_nodes_ = 0;
};

}  // namespace

void rewrite_frozen_uses(tensorflow::GraphDef& graph, const std::map<std::string, FrozenVariable>& variables) {
  Rewriter(graph).rewrite(variables);
}

}  // namespace tensormill
