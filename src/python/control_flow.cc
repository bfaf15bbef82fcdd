// Gradients, branches and loops. The engine calls back into Python for rules, branches and bodies.
#include "graph/control_flow.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "graph/gradient_sums.h"
#include "graph/gradients.h"
#include "python/bindings.h"

namespace tensormill::python {
namespace {

// A Gradient as Python has it: values, indices and dense shape.
using MaybeOutput = std::optional<Output>;
using Parts = std::tuple<MaybeOutput, MaybeOutput, MaybeOutput>;

// A rule in Python, or the name of an op whose rule to use.
using PythonRule = std::function<std::vector<Parts>(std::vector<Parts>)>;
using RuleFinder = std::function<std::optional<std::variant<std::string, PythonRule>>(int node_id)>;

std::vector<Parts> to_parts(const std::vector<Gradient>& gradients) {
  const auto maybe = [](Output output) { return output ? MaybeOutput(output) : std::nullopt; };
  std::vector<Parts> all;
  for (const Gradient& g : gradients) all.emplace_back(maybe(g.values), maybe(g.indices), maybe(g.dense_shape));
  return all;
}

std::vector<Gradient> from_parts(const std::vector<Parts>& all) {
  std::vector<Gradient> gradients;
  for (const auto& [values, indices, shape] : all) {
    gradients.emplace_back(values.value_or(Output()), indices.value_or(Output()), shape.value_or(Output()));
  }
  return gradients;
}

std::vector<Gradient> call_rule(const PythonRule& rule, Backprop& op) {
  std::vector<Gradient> given;
  for (int i = 0; i < op.node().output_count(); ++i) {
    const bool needs_zeros = !op.raw_grad(i) && carries_gradient(op.output(i).dtype());
    given.push_back(needs_zeros ? op.grad(i) : op.raw_grad(i));
  }
  return from_parts(rule(to_parts(given)));
}

OpDef::GradientRule rule_of_op(const std::string& name) {
  return [name](Backprop& op) -> Results<Gradient> {
    const OpDef& model = OpRegistry::global().find(name);
    if (model.stops_gradients()) return {};
    if (!model.gradient_rule()) throw not_found("No gradient defined for op type {}", name);
    // A rule trusts the node to have its op's signature.
    if (model.inputs().size() != op.node().op().inputs().size() ||
        model.outputs().size() != op.node().op().outputs().size()) {
      throw invalid_argument("The gradient of {} does not fit {}", name, op.node().type());
    }
    return model.gradient_rule()(op);
  };
}

OpDef::GradientRule find_rule(const RuleFinder& finder, const Node& node) {
  const auto found = finder(node.id());
  if (!found) return {};
  if (const auto* name = std::get_if<std::string>(&*found)) return rule_of_op(*name);
  return [rule = std::get<PythonRule>(*found)](Backprop& op) { return call_rule(rule, op); };
}

std::vector<Parts> add_gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                 const std::vector<Parts>& initial, std::vector<Output> stop, std::string name,
                                 bool colocate, const RuleFinder& finder) {
  GradientOptions options{std::move(name), from_parts(initial), std::move(stop), colocate};
  if (finder) options.override_rule = [&](const Node& node) { return find_rule(finder, node); };
  return to_parts(while_building([&] { return gradients(ys, xs, options); }));
}

std::vector<Output> add_cond(Output predicate, const BranchBuilder& if_true, const BranchBuilder& if_false,
                             const std::string& name) {
  return while_building([&] { return cond(predicate, if_true, if_false, name); });
}

std::vector<Output> add_loop(const TestBuilder& test, const BodyBuilder& body, const std::vector<Output>& initial,
                             std::vector<Shape> invariants, MaybeOutput limit, int64_t parallel_iterations,
                             std::string name) {
  const LoopOptions options{std::move(name), std::move(invariants), limit.value_or(Output()), parallel_iterations};
  return while_building([&] { return while_loop(test, body, initial, options); });
}

}  // namespace

void bind_control_flow(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("gradients", add_gradients, "ys"_a, "xs"_a, "initial"_a, "stop"_a, "name"_a, "colocate"_a,
             "find_rule"_a.none());
  module.def("cond", add_cond);
  module.def("while_loop", add_loop, "test"_a, "body"_a, "initial"_a, "invariants"_a, "limit"_a.none(),
             "parallel_iterations"_a, "name"_a);
}

}  // namespace tensormill::python
