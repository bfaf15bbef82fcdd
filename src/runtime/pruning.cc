#include <algorithm>
#include <array>
#include <functional>

#include "graph/arguments.h"
#include "graph/holding_kernels.h"
#include "graph/scope.h"
#include "graph/variables.h"
#include "runtime/ancestors.h"
#include "runtime/homes.h"
#include "runtime/placer.h"
#include "runtime/planner.h"
#include "runtime/sharing.h"
#include "runtime/variable_handles.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

// What an output of the user's graph has become.
struct Resolved {
  Resolved(Source source, int gate = kNoVertex, bool is_handle = false)
      : source(source), gate(gate), is_handle(is_handle) {}

  Source source;
  int gate;        // Its consumers also depend on this.
  bool is_handle;  // It names the source, which is a variable, and does not stand for its value.
};

void require_outside_loops(const Node& node, const char* action) {
  if (enclosing_function(node.context()) != nullptr) {
    throw node.blame(invalid_argument("Cannot {} '{}', which is inside a while loop", action, node.name()));
  }
}

// An output that is a reference to a variable, or its handle.
Resolved standing_for(const Output& output, Variable& variable) {
  return {{.variable = &variable}, kNoVertex, output.dtype() == DType::kResource && !output.is_ref()};
}

// The variable that an op is given for a Ref or Handle input.
Variable& variable_for(const Node& node, const ArgDef& def, const Resolved& input) {
  if (def.is_handle && !input.is_handle) {
    throw unimplemented(
        "Input '{}' must be the handle of one variable, known before the step runs: not fed, and not chosen by a "
        "branch or a loop",
        def.name);
  }
  if (input.source.variable == nullptr) throw invalid_argument("Input '{}' must be a variable, and not fed", def.name);
  Variable& variable = *input.source.variable;
  if (!def.held_type_attr.empty() && variable.dtype() != node.attr<DType>(def.held_type_attr)) {
    throw invalid_argument("The variable {} holds {}, not {}", variable.name(), to_string(variable.dtype()),
                           to_string(node.attr<DType>(def.held_type_attr)));
  }
  return variable;
}

// Whether it works on strings or handles, which are always on the host.
bool has_objects(Node& node) {
  const auto is_object = [](DType dtype) { return !kPlainTypes.contains(dtype); };
  return std::ranges::any_of(node.outputs(), is_object, &Output::dtype) ||
         std::ranges::any_of(flatten(node.op().inputs(), node.attrs()), [&](const Argument& input) {
           return is_object(input.dtype) && !input.def->is_handle && input.def->use != ArgDef::Use::kMeasured;
         });
}

// A kernel overrides a lowering, except that a GPU prefers the lowering to fetching the elements for the host.
void choose_implementation(Vertex& vertex) {
  const OpDef& op = vertex.node->op();
  vertex.kernel = op.lowering() && vertex.device->memory() != nullptr ? nullptr : op.kernel_for("CPU");
  if (vertex.kernel == nullptr) {
    vertex.kernel = op.kernel_for(kHoldingKernel);
    if (vertex.kernel != nullptr) vertex.held = held_inputs(*vertex.node);
  }
  if (op.blocking_kernel()) {
    vertex.kind = Kind::kBlockingKernel;
  } else if (vertex.kernel != nullptr) {
    vertex.kind = Kind::kKernel;
  } else if (op.lowering()) {
    vertex.kind = Kind::kLowered;
  } else {
    throw unimplemented("{} cannot run on a CPU", op.name());
  }
}

class Pruner {
 public:
  Pruner(const PlanRequest& request, Environment& environment) : request_(request), environment_(environment) {}

  StepGraph run() && {
    for (const Output& feed : request_.signature.feeds) add_feed(feed);
    for (size_t i = 0; i < request_.constants.size(); ++i) {
      const Output& feed = request_.signature.feeds[i];
      if (request_.constants[i]) outputs_.at(feed) = add_constant(*feed.node, request_.constants[i]);
    }
    add_wanted(request_.signature);
    for (size_t i = 0; environment_.cluster && i < request_.changing.size(); ++i) {
      homes_.require_one(std::array{request_.signature.feeds[request_.changing[i]], request_.signature.fetches[i]});
    }
    if (request_.then != nullptr) add_next_test(*request_.then);
    drop_unread_merges();
    return std::move(graph_);
  }

 private:
  // A cond that runs only for its effects must not copy the variables that its branches return.
  void drop_unread_merges() {
    std::vector<bool> is_read(graph_.size());
    const auto note = [&](const Source& source) {
      if (source.variable == nullptr && source.index == 0) is_read[source.vertex] = true;
    };
    for (const StepGraph::Fetch& fetch : graph_.fetches) note(fetch.source);
    for (int id = graph_.size() - 1; id >= 0; --id) {
      Vertex& vertex = graph_[id];
      if (!is_read[id] && vertex.kind == Kind::kSnapshot) vertex.kind = Kind::kGate;
      if (!is_read[id] && (vertex.kind == Kind::kGate || vertex.kind == Kind::kMerge)) vertex.inputs.clear();
      for (const Vertex::Input& input : vertex.inputs) note(input.source);
    }
  }

  void add_wanted(const Signature& signature) {
    for (Node* target : signature.targets) add_with_ancestors(*target);
    for (const Output& fetch : signature.fetches) {
      if (!outputs_.contains(fetch)) add_with_ancestors(*fetch.node);
      // A session's fetch shows a variable as the step leaves it, but a function's result is a consumer like any other.
      Resolved value = outputs_.at(fetch);
      if (request_.is_function() || value.is_handle || value.source.read_at != kNoVertex)
        value = by_value(*fetch.node, value);
      graph_.fetches.push_back({value.source, gate(*fetch.node, {value.source.vertex, value.gate}), fetch});
    }
  }

  void add_next_test(const Signature& test) {
    std::vector<Resolved> arguments;
    for (const Output& feed : request_.signature.feeds) arguments.push_back(outputs_.at(feed));
    std::vector<int> finishes;
    for (Node* target : request_.signature.targets) finishes.push_back(finishes_.at(target));
    for (size_t i = 0; i < graph_.fetches.size(); ++i) {
      arguments[request_.changing[i]] = graph_.fetches[i].source;
      finishes.push_back(graph_.fetches[i].gate);
    }
    const int body_done = sees_effects(test) ? gate(*test.fetches.front().node, finishes) : kNoVertex;
    for (size_t i = 0; i < arguments.size(); ++i)
      outputs_.try_emplace(test.feeds[i], arguments[i].source, body_done, arguments[i].is_handle);
    add_wanted(test);
  }

  // Whether the test could tell that it ran before the body had finished. If not, it may share the body's region.
  bool sees_effects(const Signature& test) const {
    absl::flat_hash_set<Output> variables;
    for (size_t i = 0; i < test.feeds.size(); ++i) {
      if (request_.captured[i] != nullptr) variables.insert(test.feeds[i]);
    }
    const auto is_variable = [&](const Output& input) { return variables.contains(input); };
    return std::ranges::any_of(test.fetches, is_variable) ||
           std::ranges::any_of(needed_nodes(test), [&](const Node* node) {
             return node->op().is_stateful() || node->op().role() == Role::kVariable ||
                    std::ranges::any_of(node->inputs(), is_variable);
           });
  }

  void add_feed(const Output& feed) {
    if (!request_.is_function()) require_outside_loops(*feed.node, "feed");
    const int id = graph_.add({Kind::kFeed, feed.node});
    if (!request_.homes.empty()) homes_.set(feed, request_.homes[id]);
    Variable* const captured = request_.is_function() ? request_.captured[id] : nullptr;
    if (!outputs_.try_emplace(feed, captured != nullptr ? standing_for(feed, *captured) : Source{id}).second) {
      throw invalid_argument("Tensor {} is fed more than once", feed.name());
    }
  }

  void add_with_ancestors(Node& root) {
    if (!request_.is_function()) require_outside_loops(root, "fetch");
    add_after_ancestors(root, finishes_, outputs_, std::bind_front(&Pruner::needs_input, this), [this](Node& node) {
      try {
        const int finish = add(node);
        finishes_.emplace(&node, finish);
        if (environment_.cluster) {
          homes_.note(node, finish != kNoVertex && !graph_[finish].is_given() ? graph_[finish].device : nullptr);
        }
      } catch (const Error& error) {
        throw node.blame(error);
      }
    });
  }

  bool needs_input(Node& node, int index) {
    return node.op().role() != Role::kLoop || needed().contains(node.output(index));
  }

  const LoopVariables& needed() {
    if (request_.needed != nullptr) return *request_.needed;
    if (!needed_) needed_ = needed_loop_variables(request_.signature);
    return *needed_;
  }

  Device* place(const Node& node) const {
    Device& device = tensormill::place(node, *request_.default_device, environment_);
    const bool strays = request_.stays_in_task && !are_in_one_task(device, *request_.default_device);
    return strays ? request_.default_device : &device;
  }

  Device& host_beside(const Device& device) const { return environment_.devices_beside(device).host(); }

  // The device in another process where a computation must run, whatever it asks for, or null.
  Device* required_device(Node& node) const {
    if (node.type().find("PyFunc") != std::string::npos) return &environment_.host();
    if (Device* const home = homes_.required_for(node)) return home;
    // Otherwise all of a variable would travel, only to be measured.
    const bool measures = node.type() == "Shape" || node.type() == "Size" || node.type() == "Rank";
    const Variable* const variable = measures ? input_of(node, 0).source.variable : nullptr;
    return variable != nullptr ? &variable->device() : nullptr;
  }

  // Its device does not depend on which plan meets it first.
  Variable& variable_of(const Node& node) const {
    Device& device = tensormill::place(node, environment_.default_device(), environment_);
    const bool fits = device.memory() == nullptr || kPlainTypes.contains(node.attr<DType>("dtype"));
    return environment_.variable(node, fits ? device : host_beside(device));
  }

  // Defines the node's outputs, and gives the vertex that a control dependency on it waits for.
  int add(Node& node) {
    Vertex vertex{.node = &node, .device = place(node)};
    for (Node* control : node.control_inputs()) vertex.controls.push_back(finishes_.at(control));
    switch (node.op().role()) {
      case Role::kPlaceholder:
        if (outputs_.contains(node.output(0))) return kNoVertex;
        throw invalid_argument("You must feed a value for placeholder tensor '{}' with dtype {} and shape {}",
                               node.name(), to_string(node.output(0).dtype()), to_string(node.output(0).shape()));
      case Role::kNoOp:
        return node.type() == "ControlTrigger" ? add_trigger(std::move(vertex)) : gate(node, with_inputs(vertex));
      case Role::kAlias:
        return node.type() == "IdentityN" ? add_identities(vertex)
                                          : alias(node.output(0), input_of(node, 0), vertex.controls);
      case Role::kVariable:
        return alias(node.output(0), standing_for(node.output(0), variable_of(node)), vertex.controls);
      case Role::kRead: return add_read(std::move(vertex));
      case Role::kSwitch: return add_switch(vertex);
      case Role::kMerge: return add_merge(std::move(vertex));
      case Role::kLoop: return add_loop(std::move(vertex));
      default:
        if (node.type() != "Const") return add_computation(std::move(vertex));
        return alias(node.output(0), add_constant(node, node.attr<Tensor>("value")), vertex.controls);
    }
  }

  Source add_constant(Node& node, Tensor value) {
    return {append({.kind = Kind::kConstant, .node = &node, .constant = std::move(value)})};
  }

  // Each output waits for all the inputs. Unlike Identity, it takes the value of a reference.
  int add_identities(const Vertex& vertex) {
    Node& node = *vertex.node;
    const int all = gate(node, with_inputs(vertex));
    for (const Output& output : node.outputs()) {
      Resolved input = input_of(node, output.index);
      if (!input.is_handle && input.source.read_at == kNoVertex) input = by_value(node, input, {all});
      alias(output, input, {all});
    }
    return all;
  }

  // A read is only a place in the step. Ordering the variables makes it a copy where it must.
  int add_read(Vertex vertex) {
    Node& node = *vertex.node;
    const Resolved handle = input_of(node, 0);
    Variable& variable = variable_for(node, node.op().inputs().front(), handle);
    vertex.device = &variable.device();
    vertex.controls.push_back(handle.gate);
    const int id = append(std::move(vertex));
    outputs_.try_emplace(node.output(0), Source{.variable = &variable, .read_at = id}, id);
    return id;
  }

  int add_computation(Vertex vertex) {
    Node& node = *vertex.node;
    const OpDef& op = node.op();
    if (Device* const required = environment_.cluster ? required_device(node) : nullptr) {
      if (!are_in_one_task(*required, *vertex.device)) vertex.device = required;
    }
    if (vertex.device->memory() != nullptr && has_objects(node)) vertex.device = &host_beside(*vertex.device);
    const auto arguments = flatten(op.inputs(), node.attrs());
    for (size_t i = 0; i < arguments.size(); ++i) {
      const ArgDef& def = *arguments[i].def;
      Resolved input = input_of(node, i);
      if (def.is_variable() || (input.is_handle && op.role() == Role::kDestroy)) {
        Variable& variable = variable_for(node, def, input);
        vertex.device = &variable.device();
        if (writes_variables(node)) vertex.writes.push_back(&variable);
      }
      if (def.use == ArgDef::Use::kKnown || (input.is_handle && !def.is_handle)) {
        input = by_value(node, input, vertex.controls);
      }
      vertex.inputs.push_back({input.source, def.use, def.is_variable() && op.role() != Role::kCompute});
      vertex.controls.push_back(input.gate);
    }
    choose_implementation(vertex);
    const int id = append(std::move(vertex));
    for (const Output& output : node.outputs()) {
      outputs_.try_emplace(
          output, output.is_ref() ? Resolved{graph_[id].inputs[0].source, id} : Resolved(Source{id, output.index}));
    }
    return id;
  }

  int add_switch(const Vertex& vertex) {
    Node& node = *vertex.node;
    const Resolved predicate = predicate_of(vertex);
    for (const bool taken_if : {false, true}) {
      // All the switches of one cond share two branches.
      const auto [branch, is_new] = branches_.try_emplace({predicate.source, predicate.gate, taken_if}, kNoVertex);
      if (is_new) {
        branch->second = append({.kind = Kind::kBranch,
                                 .node = &node,
                                 .device = vertex.device,
                                 .inputs = {{predicate.source}},
                                 .controls = {predicate.gate},
                                 .taken_if = taken_if});
      }
      std::vector<int> controls = vertex.controls;
      controls.push_back(branch->second);
      alias(node.output(taken_if ? 1 : 0), input_of(node, 0), controls);
    }
    const Resolved data = input_of(node, 0);
    return gate(node, with(vertex.controls, {data.source.vertex, data.gate, predicate.source.vertex, predicate.gate}));
  }

  // A variable is read once for all the switches of a cond, so that they agree whatever other steps do to it.
  Resolved predicate_of(const Vertex& vertex) {
    Resolved input = input_of(*vertex.node, 1);
    input.gate = gate(*vertex.node, with(vertex.controls, {input.gate}));
    if (input.source.variable == nullptr) return input;
    const auto [read, is_new] = predicates_.try_emplace({input.source, input.gate});
    if (is_new) read->second = by_value(*vertex.node, input).source;
    return read->second;
  }

  int add_merge(Vertex vertex) {
    Node& node = *vertex.node;
    vertex.kind = Kind::kMerge;
    const std::vector<int> shared = std::exchange(vertex.controls, {});
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Resolved input = by_value(node, input_of(node, i));
      vertex.inputs.push_back({input.source});
      vertex.controls.push_back(gate(node, with(shared, {input.source.vertex, input.gate})));
      if (vertex.controls.back() == kNoVertex) vertex.controls.back() = graph_.add({Kind::kGate, &node, vertex.device});
    }
    const int id = graph_.add(std::move(vertex));
    const Source first = input_of(node, 0).source;
    if (std::ranges::all_of(node.inputs(), [&](const Output& input) {
          return outputs_.at(input).is_handle && outputs_.at(input).source == first;
        })) {
      outputs_.try_emplace(node.output(0), first, id, true);
    }
    for (const Output& output : node.outputs()) outputs_.try_emplace(output, Source{id, output.index});
    return id;
  }

  // A merge waits for all its ways in, and this one has a further way that is always live.
  int add_trigger(Vertex vertex) {
    vertex.kind = Kind::kMerge;
    tidy(vertex.controls);
    vertex.controls.push_back(graph_.add({Kind::kGate, vertex.node, vertex.device}));
    return graph_.add(std::move(vertex));
  }

  int add_loop(Vertex vertex) {
    Node& node = *vertex.node;
    const Function& cond = *node.attr<const Function*>("cond");
    const Function& body = *node.attr<const Function*>("body");
    Device* const inside = are_in_one_task(*vertex.device, *request_.default_device)
                               ? request_.default_device
                               : &environment_.devices_beside(*vertex.device).default_device();
    PlanRequest test{{{}, cond.results, cond.targets}, inside, PlanRequest::Caller::kLoopTest};
    PlanRequest step{{{}, {}, body.targets}, inside, PlanRequest::Caller::kLoopBody};
    test.home_of_lists = step.home_of_lists = request_.home_of_lists;
    test.needed = step.needed = &needed();
    test.stays_in_task = step.stays_in_task = request_.stays_in_task;
    std::vector<Output> kept = node.outputs();
    std::erase_if(kept, [&](const Output& output) { return !needed().contains(output); });
    std::vector<int> before = vertex.controls;  // What a copy of a variable must wait for.
    for (const Output& output : kept) {
      const Resolved input = input_of(node, output.index);
      before.insert(before.end(), {input.source.vertex, input.gate});
    }
    for (const Output& output : kept) {
      const int i = output.index;
      Resolved input = input_of(node, i);
      if (input.is_handle && keeps_handle(body, i)) {
        if (body.results[i] != body.arguments[i]) step.signature.targets.push_back(body.results[i].node);
      } else if (body.results[i] != body.arguments[i]) {
        step.changing.push_back(static_cast<int>(vertex.inputs.size()));
        step.signature.fetches.push_back(body.results[i]);
        input = by_value(node, input, vertex.controls);
      } else if (request_.copied.contains({&node, input.source.variable}) || is_fetched_once(vertex, i)) {
        input = by_value(node, input, before);
      }
      test.signature.feeds.push_back(cond.arguments[i]);
      step.signature.feeds.push_back(body.arguments[i]);
      step.captured.push_back(input.source.variable);
      step.homes.push_back(homes_.of(node.input(i)));
      const bool is_fixed = body.results[i] == body.arguments[i] && input.source.variable == nullptr;
      step.constants.push_back(is_fixed ? graph_[input.source.vertex].constant : Tensor());
      vertex.inputs.push_back({.source = input.source, .is_reference = input.source.variable != nullptr});
      vertex.controls.push_back(input.gate);
    }
    test.captured = step.captured;
    test.constants = step.constants;
    test.homes = step.homes;
    vertex.kind = Kind::kLoop;
    vertex.loop = make_loop_plan(test, step, environment_);
    vertex.writes = vertex.loop->body->writes;
    if (!are_in_one_task(*vertex.device, *vertex.loop->host)) vertex.device = vertex.loop->host;

    const int id = append(std::move(vertex));
    for (int i = 0; i < std::ssize(kept); ++i) {
      const bool is_captured = step.captured[i] != nullptr;
      outputs_.try_emplace(
          kept[i], is_captured ? Resolved(graph_[id].inputs[i].source, id, input_of(node, kept[i].index).is_handle)
                               : Source{id, i});
    }
    return id;
  }

  // Whether a loop takes the value of a variable from another process, where it has no work, before it starts.
  bool is_fetched_once(const Vertex& loop, int index) {
    const Node& node = *loop.node;
    const Resolved input = input_of(node, index);
    const Variable* const variable = input.source.variable;
    if (variable == nullptr || input.is_handle || are_in_one_task(variable->device(), *loop.device)) return false;
    const auto is_reference = [&](const Output& other) {
      return other.is_ref() && outputs_.contains(other) && outputs_.at(other).source.variable == variable;
    };
    if (std::ranges::any_of(node.inputs(), is_reference)) return false;
    const Function& body = *node.attr<const Function*>("body");
    return std::ranges::none_of(needed_nodes({body.arguments, body.results, body.targets}), [&](const Node* inner) {
      return inner->op().role() != Role::kAlias && !inner->device().empty() &&
             are_in_one_task(*place(*inner), variable->device());
    });
  }

  static bool keeps_handle(const Function& body, int index) {
    const Node* variable = variable_behind(body.arguments[index]);
    return body.results[index] == body.arguments[index] ||
           (variable != nullptr && variable == variable_behind(body.results[index]));
  }

  // A vertex's controls, and all that its node's inputs wait for.
  std::vector<int> with_inputs(const Vertex& vertex) const {
    std::vector<int> ids = vertex.controls;
    for (const Output& input : vertex.node->inputs()) {
      ids.insert(ids.end(), {outputs_.at(input).source.vertex, outputs_.at(input).gate});
    }
    return ids;
  }

  Resolved input_of(const Node& node, size_t index) const { return outputs_.at(node.inputs()[index]); }

  int alias(const Output& output, const Resolved& input, const std::vector<int>& controls) {
    const int entrance = gate(*output.node, with(controls, {input.gate}));
    outputs_.try_emplace(output, input.source, entrance, input.is_handle);
    return gate(*output.node, {input.source.vertex, entrance});
  }

  // The same value, as a tensor and not a variable.
  Resolved by_value(Node& consumer, const Resolved& input, const std::vector<int>& controls = {}) {
    if (input.source.variable == nullptr) return input;
    if (input.is_handle) return {add_constant(consumer, handle_of(*input.source.variable)), input.gate};
    return {Source{append({Kind::kSnapshot,
                           &consumer,
                           &input.source.variable->device(),
                           {{input.source}},
                           with(controls, {input.gate})})}};
  }

  // One vertex that stands for all of these, or kNoVertex if there is nothing to wait for.
  int gate(Node& node, std::vector<int> controls) {
    tidy(controls);
    if (controls.size() <= 1) return controls.empty() ? kNoVertex : controls.front();
    Device* const device = place(node);
    const auto [entry, is_new] = gates_.try_emplace({device, controls}, graph_.size());
    return is_new ? graph_.add({Kind::kGate, &node, device, {}, std::move(controls)}) : entry->second;
  }

  int append(Vertex vertex) {
    tidy(vertex.controls);
    return shared_.add(graph_, std::move(vertex));
  }

  void tidy(std::vector<int>& controls) const {
    std::erase_if(controls, [&](int id) { return id == kNoVertex || graph_[id].is_given(); });
    std::ranges::sort(controls);
    controls.erase(std::unique(controls.begin(), controls.end()), controls.end());
  }

  static std::vector<int> with(std::vector<int> ids, std::initializer_list<int> more) {
    ids.insert(ids.end(), more);
    return ids;
  }

  const PlanRequest& request_;
  Environment& environment_;
  StepGraph graph_;
  SharedVertices shared_;
  std::optional<LoopVariables> needed_;
  absl::flat_hash_map<Output, Resolved> outputs_;
  absl::flat_hash_map<const Node*, int> finishes_;
  Homes homes_{environment_.host(), request_.home_of_lists};
  absl::flat_hash_map<std::tuple<Source, int, bool>, int> branches_;
  absl::flat_hash_map<std::pair<Source, int>, Source> predicates_;
  absl::flat_hash_map<std::pair<Device*, std::vector<int>>, int> gates_;
};

}  // namespace

StepGraph prune(const PlanRequest& request, Environment& environment) { return Pruner(request, environment).run(); }

}  // namespace tensormill
