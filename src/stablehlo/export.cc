// Traces the nodes that a step needs through their lowerings, into one program. A node that cannot be exported spoils
// only what depends on it.
#include "stablehlo/export.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <functional>

#include "compiler/evaluator.h"
#include "graph/arguments.h"
#include "graph/moving_slices.h"
#include "graph/unsupported.h"
#include "graph/variables.h"
#include "runtime/ancestors.h"
#include "runtime/kernel_call.h"
#include "runtime/loop_pruning.h"
#include "runtime/plan.h"
#include "stablehlo/branches.h"
#include "stablehlo/translator.h"

namespace tensormill::stablehlo {
namespace {

using ir::Value;

// The step, or one function of a loop.
struct Frame {
  const Block& block;
  Value passed;  // Whether every check so far has.
  absl::flat_hash_map<Output, Traced> outputs;
  absl::flat_hash_map<const Node*, Path> nodes;
};

class Tracer {
 public:
  Tracer(Environment& environment, const Signature& signature)
      : environment_(environment), needed_(needed_loop_variables(signature)) {}

  Exported run(const Request& request) && {
    Frame step{module_.function(), logic_.truth(true)};
    Exported exported;
    for (const auto& [name, output, dims, fixed] : request.feeds) {
      const Value value = fixed ? constant(builder_, fixed) : argument(module_.function(), {output.dtype(), dims});
      if (!output.shape().admits(value.dims()) || value.dtype() != output.dtype()) {
        throw invalid_argument("Input '{}' must be {} of shape {}", name, to_string(output.dtype()),
                               to_string(output.shape()));
      }
      step.outputs[output] = {{value}};
      if (!fixed) exported.arguments.push_back({name, value.dtype(), dims});
    }
    const auto give = [&](const std::string& name, const Value& value) {
      module_.function().results.push_back(translate_(value));
      exported.results.push_back({name, value.dtype(), value.dims()});
    };
    for (const auto& [name, output] : request.fetches) {
      const auto [contents, path] = trace(step, output);
      if (path.is_dead) throw invalid_argument("Output '{}' has no value, because its branch is never taken", name);
      if (path.obstacle) throw Error(*path.obstacle);
      if (!is_tensor(contents) || !kPlainTypes.contains(output.dtype())) {
        throw unimplemented("Output '{}' cannot be exported: StableHLO has no {} tensors", name,
                            contents.list ? "list" : to_string(output.dtype()));
      }
      step.passed = logic_.both(step.passed, logic_.holds(path.guards));
      give(name, contents.value);
    }
    if (random_step_) exported.arguments.push_back({"random_step", DType::kUInt64, {}});
    if (!logic_.is_true(step.passed)) give("checks_passed", step.passed);
    exported.text = module_.text(names_of(exported.arguments), names_of(exported.results));
    return exported;
  }

 private:
  static std::vector<std::string> names_of(const std::vector<Port>& ports) {
    std::vector<std::string> names;
    for (const auto& [name, dtype, dims] : ports) {
      if (!kPlainTypes.contains(dtype)) {
        throw unimplemented("Input '{}' cannot be exported: StableHLO has no {} tensors", name, to_string(dtype));
      }
      names.push_back(name);
    }
    return names;
  }

  Value argument(Block& block, Type type) { return translate_.input(module_.add_argument(block, std::move(type))); }

  // Walking.

  Traced trace(Frame& frame, const Output& output) {
    if (!frame.outputs.contains(output)) trace(frame, *output.node);
    return frame.outputs.at(output);
  }

  Path trace(Frame& frame, Node& root) {
    add_after_ancestors(root, frame.nodes, frame.outputs, std::bind_front(&Tracer::needs_input, this),
                        [&](Node& node) { add(frame, node); });
    return frame.nodes.at(&root);
  }

  bool needs_input(Node& node, int index) const {
    if (node.op().role() == Role::kLoop) return needed_.contains(node.output(index));
    return index == 0 || node.type() != "Assert";
  }

  void add(Frame& frame, Node& node) {
    Path path;
    for (const Node* control : node.control_inputs()) path.follow(frame.nodes.at(control));
    if (node.type() == "ControlTrigger") path = {.obstacle = path.obstacle};
    const bool merges = node.op().role() == Role::kMerge;
    std::vector<Traced> inputs(node.inputs().size());
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (needs_input(node, i)) inputs[i] = frame.outputs.at(node.input(i));
      if (!merges) path.follow(inputs[i].path);
    }
    std::vector<Traced> outputs;
    try {
      if (!path.is_dead && !path.obstacle) {
        locate(node);
        for (const Traced& input : inputs) show(input.contents);
        outputs = merges ? logic_.merge(inputs, path) : outputs_of(frame, node, inputs, path);
        for (const Traced& output : outputs) show(output.contents);
        add_checks(frame, path);
      }
    } catch (...) {
      Error error = current_error();
      if (error.code() == Code::kUnimplemented && error.node().empty()) {
        error = unimplemented("{} cannot be exported. {}", node.type(), error.what());
      }
      path.obstacle = std::make_shared<Error>(node.blame(error));
      builder_.take_checks();
    }
    outputs.resize(node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      outputs[i].path.follow(path);
      frame.outputs.try_emplace(node.output(i), std::move(outputs[i]));
    }
    frame.nodes.emplace(&node, std::move(path));
  }

  void locate(const Node& node) {
    module_.set_location(node.name());
    builder_.set_origin(node.id());
  }

  // Tells the translator the extents that the model gives a value.
  void show(const Contents& contents) {
    if (contents.value) translate_(contents.value);
  }

  void add_checks(Frame& frame, const Path& path) {
    for (const ir::Id id : builder_.take_checks()) {
      const Value failed(builder_, builder_[id].operands.front(), {});
      if (logic_.is_true(failed) && path.guards.empty() && frame.block.parent == nullptr) {
        const ir::Instruction check = builder_[id];
        std::vector<Tensor> operands;
        for (const ir::Id operand : check.operands) {
          const Value witness(builder_, operand, {});
          if (builder_.is_static(witness)) operands.push_back(builder_.evaluate(witness));
        }
        ir::evaluate(check, operands);  // Which throws.
      }
      if (!logic_.is_true(~failed))
        frame.passed = logic_.both(frame.passed, ~logic_.both(failed, logic_.holds(path.guards)));
    }
  }

  // One node.

  std::vector<Traced> outputs_of(Frame& frame, Node& node, const std::vector<Traced>& traced, const Path& path) {
    std::vector<Contents> inputs;
    for (const Traced& input : traced) inputs.push_back(input.contents);
    if (node.op().role() == Role::kSwitch) return logic_.split(inputs[0], Logic::predicate(inputs[1]));
    std::vector<Traced> outputs;
    for (Contents& contents :
         node.op().role() == Role::kLoop ? loop(frame, node, inputs, path) : compute(frame, node, inputs)) {
      const DType dtype = node.output_dtype(static_cast<int>(outputs.size()));
      if (is_tensor(contents) && dtype != DType::kResource && contents.value.dtype() != dtype) {
        throw invalid_argument("It should give {}, but gives {}", to_string(dtype), to_string(contents.value.dtype()));
      }
      outputs.push_back({std::move(contents)});
    }
    return outputs;
  }

  std::vector<Contents> compute(const Frame& frame, Node& node, const std::vector<Contents>& inputs) {
    if (is_unsupported(node)) require_supported(std::vector{&node});
    switch (node.op().role()) {
      case Role::kPlaceholder: throw invalid_argument("The outputs need this placeholder, which is no input");
      case Role::kNoOp: return {};
      case Role::kAlias:
      case Role::kRead: return inputs;
      case Role::kVariable: return {{value_of_variable(node)}};
      default: break;
    }
    if (writes_variables(node)) throw unimplemented("It changes a variable");
    if (node.type() == "Const") return {{constant(builder_, node.attr<Tensor>("value"))}};
    if (node.type() == "Assert") {
      check(Logic::predicate(inputs[0]), "An assertion always fails");
      return {};
    }
    if (std::optional<std::vector<Contents>> outputs = trace_list_op(node, builder_, inputs)) return *outputs;

    std::vector<Value> values;
    for (const Contents& input : inputs) {
      if (!is_tensor(input)) throw unimplemented("It takes a list or a resource");
      values.push_back(input.value);
    }
    return node.op().lowering() ? lower(frame, node, values) : fold(node, values);
  }

  Value value_of_variable(const Node& node) {
    const Variable& variable = environment_.variable(node, environment_.host());
    const std::shared_ptr<const Tensor> value = variable.storage();
    if (!value) throw variable.uninitialized();
    return constant(builder_, value->on_host());
  }

  std::vector<Contents> lower(const Frame& frame, const Node& node, const std::vector<Value>& inputs) {
    const auto arguments = flatten(node.op().inputs(), node.attrs());
    std::vector<Shape> shapes;
    std::vector<Tensor> known(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ArgDef& def = *arguments[i].def;
      shapes.emplace_back(inputs[i].dims());
      if (builder_.is_static(inputs[i]) && def.use != ArgDef::Use::kKnown) continue;
      if (!kPlainTypes.contains(inputs[i].dtype()) && def.use == ArgDef::Use::kElements) {
        throw unimplemented("StableHLO has no {} tensors", to_string(inputs[i].dtype()));
      }
      const bool may_move = (i == 1 || i == 2) && !builder_.is_static(inputs[i]) && has_only_indices(node);
      if (def.use == ArgDef::Use::kKnown && !may_move) known[i] = known_value(inputs[i]);
    }
    const Results<Shape> output_shapes = Inference(node, shapes, [&](int i) { return known[i]; }).infer();
    if (!std::ranges::all_of(output_shapes, &Shape::is_known)) throw unimplemented("A size depends on the data");
    Lowering lowering(node, builder_, inputs, output_shapes, [&](int64_t blocks) { return draw(frame, node, blocks); });
    std::vector<Contents> outputs;
    for (const Value& result : node.op().lowering()(lowering)) outputs.push_back({result});
    return outputs;
  }

  // A call gets the numbers that a session's step of that number would.
  RandomState<Value> draw(const Frame& frame, const Node& node, int64_t blocks) {
    if (frame.block.parent != nullptr) throw unimplemented("It draws random numbers inside a loop");
    if (!random_step_) random_step_ = argument(module_.function(), {DType::kUInt64, {}});
    const auto seed = [&](int64_t bits) { return full(builder_, DType::kUInt64, {}, bits); };
    const int64_t first = node.attr<int64_t>("seed");
    const int64_t second = node.attr<int64_t>("seed2");
    return {seed(first), seed(first == 0 && second == 0 ? node.id() + 1 : second), random_step_ * blocks};
  }

  // A kernel can only run now.
  std::vector<Contents> fold(Node& node, const std::vector<Value>& inputs) {
    const OpDef::Kernel* const kernel = node.op().kernel_for("CPU");
    const auto is_static = [&](const Value& input) { return builder_.is_static(input); };
    if (kernel == nullptr || !is_pure({Vertex::Kind::kKernel, &node}) || !std::ranges::all_of(inputs, is_static)) {
      throw unimplemented("It runs only as a kernel on the host");
    }
    std::vector<Tensor> tensors;
    for (const Value& input : inputs) tensors.push_back(builder_.evaluate(input));
    ShapeCheck check;
    check.run(node, tensors);
    const RunOptions options;
    const std::atomic<bool> is_closed;
    StepWatch watch(options, environment_.options, is_closed);
    Cancellation cancellation;
    KernelCall call(node, tensors, check, environment_, cancellation, watch);
    Results<Tensor> results = (*kernel)(call);
    call.accept({results.data(), results.size()});
    std::vector<Contents> outputs;
    for (const Tensor& result : results) outputs.push_back({constant(builder_, result)});
    return outputs;
  }

  // Loops.

  // The variables of a loop. Those at the `carried` places are arguments of its blocks, before the checks' verdict.
  struct Loop {
    Node& node;
    std::vector<Contents> values;
    std::vector<int> carried;
  };

  Frame enter(const Loop& loop, const Function& function, const Block& block, const Value& passed) const {
    Frame frame{block, passed};
    for (size_t i = 0; i < loop.values.size(); ++i) frame.outputs[function.arguments[i]] = {loop.values[i]};
    return frame;
  }

  // Makes the carried variables the arguments of a new block, and gives that and the verdict.
  std::pair<Block&, Value> open_block(Loop& loop, const Block& parent) {
    Block& block = module_.add_block(parent);
    for (const int i : loop.carried) {
      Value& value = loop.values[i].value;
      if (value) value = argument(block, {value.dtype(), value.dims()});
    }
    return {block, argument(block, {DType::kBool, {}})};
  }

  static void require_clear(const Path& path) {
    if (path.obstacle) throw Error(*path.obstacle);
    if (path.is_dead) throw invalid_argument("A result of the loop is in a branch that is never taken");
  }

  // The test, and the verdict after it.
  std::pair<Value, Value> test(const Loop& loop, const Block& block, const Value& passed) {
    const Function& cond = *loop.node.attr<const Function*>("cond");
    Frame frame = enter(loop, cond, block, passed);
    for (Node* target : cond.targets) require_clear(trace(frame, *target));
    const Traced result = trace(frame, cond.results.at(0));
    require_clear(result.path);
    return {Logic::predicate(result.contents), frame.passed};
  }

  // Gives the body's block; or null if it found a variable that does not change, or the shape of a list's elements.
  const Block* try_body(Loop& outer, const Block& parent) {
    const Function& body = *outer.node.attr<const Function*>("body");
    Loop loop = outer;
    const auto [block, passed] = open_block(loop, parent);
    Frame frame = enter(loop, body, block, test(loop, block, passed).second);
    bool has_learnt = false;
    for (const int i : loop.carried) {
      const auto [next, path] = trace(frame, body.results[i]);
      const Value& before = loop.values[i].value;
      if (path.obstacle || path.is_dead) continue;
      if (next.value.id() == before.id() && next.value.dims() == before.dims()) {
        has_learnt = std::erase(outer.carried, i) > 0;
      } else if (!before) {
        outer.values[i].value = full(builder_, next.value.dtype(), next.value.dims(), 0);
        has_learnt = true;
        if (!outer.values[i].list) throw unimplemented("One of its variables is a resource");
      }
    }
    if (has_learnt) return nullptr;

    for (Node* target : body.targets) require_clear(trace(frame, *target));
    for (const int i : loop.carried) {
      const auto [next, path] = trace(frame, body.results[i]);
      require_clear(path);
      const Value& before = loop.values[i].value;
      if (!next.value || next.value.dims() != before.dims() || next.value.dtype() != before.dtype()) {
        throw unimplemented("The shape of its variable {} changes", i);
      }
      block.results.push_back(translate_(next.value));
    }
    block.results.push_back(translate_(frame.passed));
    return &block;
  }

  std::vector<Contents> loop(Frame& frame, Node& node, const std::vector<Contents>& inputs, const Path& path) {
    const Function& function = *node.attr<const Function*>("body");
    Loop loop{node, inputs};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (needs_input(node, i) && function.results[i] != function.arguments[i]) loop.carried.push_back(i);
    }
    const Block* body = nullptr;
    while (body == nullptr) body = try_body(loop, frame.block);

    // It ends at a failed check, and does not start in a branch that is not taken.
    Loop tested = loop;
    const auto [cond, passed] = open_block(tested, frame.block);
    const Value goes_on = test(tested, cond, passed).first;
    locate(node);
    cond.results = {translate_(logic_.both(logic_.both(goes_on, passed), logic_.holds(path.guards)))};

    Operation operation{.name = "stablehlo.while", .regions = {&cond, body}};
    for (const int i : loop.carried) operation.operands.push_back(translate_(loop.values[i].value));
    operation.operands.push_back(translate_(logic_.truth(true)));
    for (const Array& operand : operation.operands) operation.results.push_back(operand.type());
    Array result = module_.add(std::move(operation));
    for (const int i : loop.carried) {
      loop.values[i].value = translate_.input(result);
      ++result.index;
    }
    const bool has_checks = body->results.back().operation != body->arguments.back().operation;
    const Value verdict = test(loop, frame.block, has_checks ? translate_.input(result) : logic_.truth(true)).second;
    locate(node);
    if (!logic_.is_true(verdict))
      frame.passed = logic_.both(frame.passed, ~logic_.both(~verdict, logic_.holds(path.guards)));
    return loop.values;
  }

  Environment& environment_;
  LoopVariables needed_;
  ir::Builder builder_;
  Logic logic_{builder_};
  Module module_;
  Translator translate_{builder_, module_};
  Value random_step_;
};

}  // namespace

Exported export_step(Session& session, const Request& request) {
  if (request.fetches.empty()) throw invalid_argument("There are no outputs to export");
  Signature signature;
  for (const Request::Feed& feed : request.feeds) signature.feeds.push_back(feed.output);
  for (const Request::Fetch& fetch : request.fetches) signature.fetches.push_back(fetch.output);
  Environment* const environment = session.prepare({})->environment;
  if (environment == nullptr || environment->cluster) throw unimplemented("Only a local session can be exported");
  const auto lock = signature.fetches.front().graph().lock();
  return Tracer(*environment, signature).run(request);
}

}  // namespace tensormill::stablehlo
