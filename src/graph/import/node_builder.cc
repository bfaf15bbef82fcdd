#include "graph/import/node_builder.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>

#include "graph/control_flow.h"
#include "graph/device_name.h"
#include "graph/expression.h"
#include "graph/function_builder.h"
#include "graph/gradient_sums.h"
#include "graph/gradients.h"
#include "graph/graph_def.h"
#include "graph/import/graph_instance.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::NodeDef;

// Names grow with each call that they are inside.
constexpr size_t kLongestPrefix = 512;

constexpr std::string_view kAnonymous = "Anonymous";

// A loop in a loop's test is built twice if the body needs it too, so a small file could ask for an enormous graph.
constexpr int64_t kMostCopiesOfNodes = 4;

// Gives `values` as they are, once they and the thread's control dependencies are all there.
Node& add_gate(Graph& graph, std::vector<Output> values, const std::string& name) {
  const char* op = values.empty() ? "NoOp" : "IdentityN";
  return create_node(graph, op, std::move(values), {}, name);
}

// Gives the inputs of a call, and makes its body's sources wait for them: as in TensorFlow, it runs after them all.
std::vector<Output> enter_call(Graph& graph, std::vector<Output> inputs) {
  if (inputs.empty()) return inputs;
  Node& gate = add_gate(graph, std::move(inputs), "input");
  graph.scope().control_inputs = {&gate};
  return gate.outputs();
}

Node& leave_call(Graph& graph, Inlined body, const std::string& name) {
  std::vector<Node*>& controls = graph.scope().control_inputs;
  controls.insert(controls.end(), body.effects.begin(), body.effects.end());
  return add_gate(graph, std::move(body.results), name + '/');
}

// Stands for TensorFlow's truth of any tensor: a scalar is true unless it is zero or "", and any other unless it is
// empty.
Output truth_of(Output x) {
  if (x.dtype() == DType::kBool && x.shape().rank() <= 0) return x;
  Graph& graph = x.graph();
  const Output zero = int_scalar(graph, 0);
  const Output elements = reshape(x, int_vector(graph, {-1}));
  const Output is_set = apply("Any", {apply("NotEqual", {elements, zeros_like(elements)}), zero});
  const Output has_elements = apply("Greater", {apply("Size", {x}), zero});
  return apply("Select", {apply("Equal", {apply("Rank", {x}), zero}), is_set, has_elements});
}

Inlined either_of(Output predicate, const std::function<Inlined(bool)>& build) {
  Graph& graph = predicate.graph();
  Fork& fork = graph.own<Fork>(predicate);
  const auto build_in = [&](bool side) {
    const ContextScope inside(graph, &fork.branch(side));
    return build(side);
  };
  Inlined if_true = build_in(true);
  Inlined if_false = build_in(false);
  if (!std::ranges::equal(if_true.results, if_false.results, {}, &Output::dtype, &Output::dtype)) {
    throw invalid_argument("The branches must have as many results, of the same types");
  }
  Inlined merged;
  for (size_t i = 0; i < if_true.results.size(); ++i) {
    merged.results.push_back(fork.branch(true).merge(if_true.results[i], if_false.results[i]));
  }
  if (!if_true.effects.empty() || !if_false.effects.empty()) {
    merged.effects = {&join_effects(fork.branch(true), std::move(if_true.effects), std::move(if_false.effects))};
  }
  return merged;
}

// The results of a call, whose gradient is that which the function `gradient` gives.
std::vector<Output> with_gradient(std::vector<Output> results, std::span<const Output> arguments, NodeDef gradient,
                                  std::shared_ptr<const tensorflow::FunctionDefLibrary> library) {
  Graph& graph = arguments.front().graph();
  const int count = static_cast<int>(results.size());
  OpDef& op = graph.own<OpDef>(OpRegistry::global().find("IdentityN"));
  op.gradient([count, gradient = std::move(gradient), library = std::move(library)](Backprop& call) {
    std::vector<Output> inputs;
    for (int i = count; i < call.input_count(); ++i) inputs.push_back(call.input(i));
    for (int i = 0; i < count; ++i) inputs.push_back(call.grad(i));
    NodeDef def = gradient;
    def.set_name(call.graph().unique_name(call.graph().scope().prefix + def.op()));
    StoredFunctions functions(library, &FunctionLibrary::of(call.graph()), nullptr);
    const std::vector<Output> found = add_alone(call.graph(), functions, def, std::move(inputs)).outputs();
    std::vector<Gradient> gradients(count);
    gradients.insert(gradients.end(), found.begin(), found.end());
    return gradients;
  });
  results.insert(results.end(), arguments.begin(), arguments.end());
  const Scope& scope = graph.scope();
  NodeSpec spec{&op,          graph.unique_name(scope.prefix + "output"), std::move(results), {}, {}, scope.device,
                scope.context};
  if (spec.context != nullptr) spec.context->admit(spec);
  std::vector<Output> outputs = graph.add_node(std::move(spec)).outputs();
  outputs.resize(count);
  return outputs;
}

}  // namespace

Node& add_alone(Graph& graph, StoredFunctions& functions, const NodeDef& def, std::vector<Output> inputs) {
  const Survey survey = functions.survey(def);
  functions.check_size(survey);
  if (!survey.missing_ops.empty()) {
    throw not_found("Op type not registered '{}'", absl::StrJoin(survey.missing_ops, "', '"));
  }
  const ImportOptions options;
  NodeBuilder builder(graph, functions, options, kGraphDefVersion);
  builder.allow(survey.size);
  const SavedScope scope(graph);
  scope->device = builder.device_of(def);
  return builder.add(def, def.name(), std::move(inputs));
}

Node& join_effects(Branch& branch, std::vector<Node*> here, std::vector<Node*> there) {
  const auto after = [](Branch& side, std::vector<Node*> effects) {
    const ContextScope inside(side.graph(), &side);
    inside->control_inputs = std::move(effects);
    return constant(side.graph(), Tensor::scalar(true));
  };
  const Output done = after(branch, std::move(here));
  return *branch.merge(done, after(branch.sibling(), std::move(there))).node;
}

std::string NodeBuilder::device_of(const NodeDef& def) const {
  const std::string& outer = graph_.scope().device;
  if (options_.clear_devices || def.device().empty()) return outer;
  return to_string(DeviceName::parse(outer).overridden_by(DeviceName::parse(def.device())));
}

void NodeBuilder::count_node() {
  if (++built_ > kMostCopiesOfNodes * allowance_) throw invalid_argument("The graph's loops are too entangled");
}

Node& NodeBuilder::add(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  const Form form = functions_.form_of(def);
  if (form == Form::kRegistered) return add_registered(def, name, std::move(inputs));
  const SavedScope scope(graph_);
  scope->prefix = name.substr(0, kLongestPrefix) + '/';
  switch (form) {
    case Form::kCall: return add_call(def, name, std::move(inputs));
    case Form::kIf: return add_if(def, name, std::move(inputs));
    case Form::kCase: return add_case(def, name, std::move(inputs));
    case Form::kWhile: return add_while(def, name, std::move(inputs));
    case Form::kGradient: return add_gradient(def, name, std::move(inputs));
    case Form::kLoopPart: throw unimplemented("{} can only be imported with the rest of its loop", def.op());
    default: throw unimplemented("Tensormill lacks the op {}", def.op());
  }
}

Node& NodeBuilder::add_registered(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  const OpDef& op = *registered_op(def);
  const auto known = constants_.find(&def);
  Attrs attrs =
      known != constants_.end() ? known->second : attrs_of(def, op, {producer_, functions_.producer_op(def.op())});
  if (op.name() == "Const") constants_.try_emplace(&def, attrs);
  for (const AttrDef& attr : op.attrs()) {
    if (attr.kind != Attr::Kind::kFunction) continue;
    attrs.emplace(attr.name, kernel_function(functions_.function(def, attr.name), name + '/' + attr.name));
  }
  if (const tensorflow::AttrValue* shared = kernel_functions_ > 0 ? stored_attr(def, "shared_name") : nullptr) {
    const auto renamed = renamed_.find(shared->s());
    if (renamed != renamed_.end()) attrs.insert_or_assign("shared_name", renamed->second);
  }
  // Every call of a function shares such a table, though each gives the node another name.
  const tensorflow::AttrValue* by_name = inlined_bodies_ > 0 ? stored_attr(def, "use_node_name_sharing") : nullptr;
  if (const tensorflow::AttrValue* shared = stored_attr(def, "shared_name");
      by_name != nullptr && by_name->b() && (shared == nullptr || shared->s().empty())) {
    attrs.insert_or_assign("shared_name", def.name());
  }
  const bool is_kept = options_.keeps_anonymous_tables && inlined_bodies_ == 0 && op.name().starts_with(kAnonymous) &&
                       op.find_attr("key_dtype") != nullptr;
  const std::string type = is_kept ? op.name().substr(kAnonymous.size()) + "V2" : op.name();
  return create_node(graph_, type, std::move(inputs), std::move(attrs), name + '/');
}

// The body's sources wait for the thread's control dependencies.
Inlined NodeBuilder::inline_body(const StoredFunction& function, Arguments arguments, const std::string& scope_name) {
  if (arguments.size() != function.argument_dtypes.size()) {
    throw invalid_argument("Function '{}' takes {} arguments, but is given {}", function.name,
                           function.argument_dtypes.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const DType wanted = function.argument_dtypes[i];
    if (wanted == DType::kInvalid) throw unimplemented("Function '{}' takes an unsupported type", function.name);
    if (arguments[i].dtype() == wanted) continue;
    throw DTypeError(fmt::format("Argument {} of function '{}' must be {}, but is {}", i, function.name,
                                 to_string(wanted), to_string(arguments[i].dtype())));
  }
  const SavedScope scope(graph_);
  if (!scope_name.empty()) scope->prefix = nested_prefix(graph_, scope_name);
  ++inlined_bodies_;
  const absl::Cleanup done = [&] { --inlined_bodies_; };
  return inline_function(*this, function, arguments);
}

const Function* NodeBuilder::kernel_function(const StoredFunction& function, const std::string& name) {
  if (std::ranges::count(function.argument_dtypes, DType::kInvalid) > 0) {
    throw unimplemented("Function '{}' takes an unsupported type", function.name);
  }
  const std::vector<Shape> shapes(function.argument_dtypes.size());
  const auto body = [&](const std::vector<Output>& arguments) { return inline_body(function, arguments).results; };
  ++kernel_functions_;
  const absl::Cleanup done = [&] { --kernel_functions_; };
  return build_function(graph_, name.substr(0, kLongestPrefix) + '/', function.argument_dtypes, shapes, body).function;
}

Node& NodeBuilder::add_call(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  const StoredFunction& function = functions_.callee(def);
  const std::vector<Output> arguments = enter_call(graph_, std::move(inputs));
  Inlined body = inline_body(function, arguments);
  if (const std::string gradient = functions_.gradient_of(function.name); !gradient.empty() && !arguments.empty()) {
    NodeDef call;
    call.set_op(gradient);
    *call.mutable_attr() = def.op() == function.name ? def.attr() : def.attr().at("f").func().attr();
    body.results = with_gradient(std::move(body.results), arguments, std::move(call), functions_.stored());
  }
  return leave_call(graph_, std::move(body), name);
}

Node& NodeBuilder::add_if(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  if (inputs.empty()) throw invalid_argument("Input 'cond' is missing");
  inputs = enter_call(graph_, std::move(inputs));
  const auto branch = [&](bool side) {
    const StoredFunction& function = functions_.function(def, side ? "then_branch" : "else_branch");
    return inline_body(function, Arguments(inputs).subspan(1), side ? "then" : "else");
  };
  return leave_call(graph_, either_of(truth_of(inputs[0]), branch), name);
}

Node& NodeBuilder::add_case(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  std::vector<const StoredFunction*> branches;
  if (const tensorflow::AttrValue* stored = stored_attr(def, "branches")) {
    for (const auto& branch : stored->list().func()) branches.push_back(&functions_.function(branch));
  }
  if (inputs.empty() || branches.empty()) throw invalid_argument("A Case needs an index and at least one branch");
  inputs = enter_call(graph_, std::move(inputs));
  // An index that is out of range takes the last branch.
  const Output is_negative = apply("Less", {inputs[0], int_scalar(graph_, 0)});
  const Output index = apply("Select", {is_negative, int_scalar(graph_, std::ssize(branches)), inputs[0]});
  return leave_call(graph_, choose(index, branches, 0, Arguments(inputs).subspan(1)), name);
}

// By halves, so that many branches do not nest deeply. `first` is the number of the first of these.
Inlined NodeBuilder::choose(Output index, std::span<const StoredFunction* const> branches, int first,
                            Arguments arguments) {
  if (branches.size() == 1) return inline_body(*branches[0], arguments, fmt::format("branch{}", first));
  const int half = static_cast<int>(branches.size() / 2);
  return either_of(apply("Less", {index, int_scalar(graph_, first + half)}), [&](bool is_below) {
    return is_below ? choose(index, branches.first(half), first, arguments)
                    : choose(index, branches.subspan(half), first + half, arguments);
  });
}

Node& NodeBuilder::add_while(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  const StoredFunction& test = functions_.function(def, "cond");
  const StoredFunction& body = functions_.function(def, "body");
  if (inputs.empty() || test.graph.results.size() != 1 || body.graph.results.size() != inputs.size()) {
    throw invalid_argument("A loop needs variables, a test with one result, and a body with one for each variable");
  }
  std::vector<Shape> shapes = stored_shapes(def, "output_shapes");
  const auto fits = [](const Shape& shape, Output input) { return shape.is_compatible_with(input.shape()); };
  if (!trusts_shapes() || !std::ranges::equal(shapes, inputs, fits)) shapes.assign(inputs.size(), Shape());

  WhileLoop& loop = graph_.own<WhileLoop>(graph_);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool is_invariant = body.graph.results[i] == StoredGraph::Edge{0, i};
    is_invariant ? loop.add_invariant(inputs[i]) : loop.add_variable(inputs[i], shapes[i]);
  }
  const auto build = [&](const StoredFunction& function, LoopBlock& block, Output WhileLoop::Variable::* argument) {
    const ContextScope inside(graph_, &block);
    std::vector<Output> arguments;
    for (int i = 0; i < std::ssize(inputs); ++i) arguments.push_back(loop.variable(i).*argument);
    Inlined built = inline_body(function, arguments, &block == &loop.test() ? "cond" : "body");
    for (Node* effect : built.effects) loop.add_target(*effect);
    if (&block == &loop.test()) built.results[0] = truth_of(built.results[0]);
    return built.results;
  };
  const Output proceed = build(test, loop.test(), &WhileLoop::Variable::test_argument)[0];
  const std::vector<Output> next = build(body, loop.body(), &WhileLoop::Variable::argument);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (next[i].dtype() != inputs[i].dtype()) throw DTypeError(fmt::format("Loop variable {} changes its dtype", i));
    loop.set_next(i, next[i]);
  }
  const tensorflow::AttrValue* parallel = stored_attr(def, "parallel_iterations");
  return loop.finish(proceed, parallel != nullptr ? parallel->i() : LoopOptions().parallel_iterations, name + '/');
}

// Its inputs are those of a function or an op, and then the gradients of that one's outputs.
Node& NodeBuilder::add_gradient(const NodeDef& def, const std::string& name, std::vector<Output> inputs) {
  const tensorflow::AttrValue* function = stored_attr(def, "f");
  if (function == nullptr || !function->has_func()) throw invalid_argument("Attribute 'f' must name a function");
  NodeDef forward;
  forward.set_op(function->func().name());
  *forward.mutable_attr() = function->func().attr();
  const int64_t count = count_of(functions_.ports_of(forward).inputs);
  if (count > std::ssize(inputs)) throw invalid_argument("Inputs are missing");
  inputs = enter_call(graph_, std::move(inputs));

  std::vector<Output> xs;
  for (int i = 0; i < count; ++i) xs.push_back(apply("Identity", {inputs[i]}));
  const std::vector<Output> ys = add(forward, graph_.unique_name(graph_.scope().prefix + "forward"), xs).outputs();
  constants_.erase(&forward);
  Inlined body;
  const std::vector<Gradient> found = gradients(ys, xs, {.initial = {inputs.begin() + count, inputs.end()}});
  for (int i = 0; i < count; ++i) body.results.push_back(found[i] ? dense(found[i]) : zero_gradient(xs[i]));
  return leave_call(graph_, std::move(body), name);
}

}  // namespace tensormill
