#include "graph/gradient_sweep.h"

#include <algorithm>
#include <utility>

#include "graph/colocation.h"
#include "graph/control_flow_blocks.h"
#include "graph/control_flow_gradients.h"
#include "graph/expression.h"
#include "graph/gradient_sums.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

// The value that a node read from a variable. Only its dependencies decide that, so the snapshot has the same ones.
Output snapshot_of_input(const Node& node, int index) {
  const ContextScope scope(node.graph(), node.context());
  scope->device = node.device();
  scope->control_inputs = node.control_inputs();
  for (const Output& input : node.inputs()) scope->control_inputs.push_back(apply("Identity", {input}).node);
  return apply("Snapshot", {node.input(index)});
}

// A rule sees the forward node's own tensors. The context that it builds in brings them within reach.
class RuleContext final : public Backprop {
 public:
  RuleContext(Node& node, std::span<const Gradient> gradients, const GradientPaths& paths)
      : Backprop(node), forward_(node), gradients_(gradients), dense_(gradients.size()), paths_(paths) {}

  Output input(int index) const override {
    const Output input = forward_.input(index);
    return is_assigned_in_loop(input) ? snapshot_of_input(forward_, index) : input;
  }

  Output output(int index) const override { return forward_.output(index); }
  const Gradient& raw_grad(int index) const override { return gradients_[index]; }
  bool needs(int index) const override { return paths_.contains(forward_.input(index)); }

  Output grad(int index) override {
    if (!dense_[index]) dense_[index] = gradients_[index] ? dense(gradients_[index]) : zero_gradient(output(index));
    return dense_[index];
  }

 private:
  Node& forward_;
  std::span<const Gradient> gradients_;
  std::vector<Output> dense_;
  const GradientPaths& paths_;
};

// Checks what a rule gave for an input, and tells it the input's shape.
void conform(const Gradient& gradient, Output input) {
  const Output values = gradient.values;
  const DType dtype = value_dtype(input);
  if (dtype != DType::kInvalid && values.dtype() != dtype) {
    throw invalid_argument("The gradient for '{}' is {}, but must be {}", input.name(), to_string(values.dtype()),
                           to_string(dtype));
  }
  if (gradient.is_sparse()) return;
  const Shape shape = value_shape(input);
  if (!values.shape().is_compatible_with(shape)) {
    throw invalid_argument("The gradient for '{}' has shape {}, but must have {}", input.name(),
                           to_string(values.shape()), to_string(shape));
  }
  values.node->refine_shape(values.index, shape);
}

}  // namespace

GradientSweep::GradientSweep(Graph& graph, const GradientPaths& paths, std::string prefix, bool colocate)
    : graph_(graph), paths_(paths), prefix_(std::move(prefix)), colocate_(colocate), home_(graph.scope().context) {}

FlowContext* GradientSweep::counterpart(FlowContext* forward) const {
  auto* branch = dynamic_cast<Branch*>(forward);
  if (branch == nullptr || encloses(branch, home_)) return home_;
  return &branch->copy_in(counterpart(branch->parent()));
}

void GradientSweep::add(Output output, const Gradient& term) {
  if (term && paths_.contains(output)) terms_[output].push_back(term);
}

Gradient GradientSweep::total(Output output) {
  const auto found = terms_.find(output);
  if (found == terms_.end()) return {};
  std::vector<Gradient>& terms = found->second;
  if (terms.size() > 1) {
    const SavedScope scope(graph_);
    scope->prefix = prefix_;
    scope->context = counterpart(output.node->context());
    if (colocate_) scope->device = output.node->device();
    terms = {sum(terms)};
  }
  return terms.front();
}

void GradientSweep::run(std::span<const Output> ends) {
  for (Node* node : paths_.backward_order(ends)) {
    try {
      differentiate(*node);
    } catch (const DTypeError& error) {
      throw DTypeError(node->blame(error).what());
    } catch (const Error& error) {
      throw node->blame(error);
    }
  }
}

void GradientSweep::differentiate(Node& node) {
  std::vector<Gradient> gradients(node.output_count());
  for (const Output& output : node.outputs()) {
    if (!paths_.passes(output)) continue;
    if (const Output twin = paths_.outer_twin(output)) return add(twin, total(output));
    gradients[output.index] = total(output);
  }
  if (node.inputs().empty() || std::ranges::none_of(gradients, &Gradient::operator bool)) return;

  const SavedScope scope(graph_);
  scope->prefix = graph_.unique_name(prefix_ + node.name() + "_grad") + "/";
  scope->context = counterpart(node.context());
  if (colocate_) scope->device = node.device();
  const int first = graph_.size();
  const Results<Gradient> results = input_gradients(node, gradients);
  for (int id = first; colocate_ && id < graph_.size(); ++id) note_colocation(graph_.node(id), node);
  if (results.size() > node.inputs().size()) {
    throw invalid_argument("There are {} gradients for {} inputs", results.size(), node.inputs().size());
  }
  for (int i = 0; i < static_cast<int>(results.size()); ++i) {
    if (!results[i] || !paths_.contains(node.input(i))) continue;
    conform(results[i], node.input(i));
    add(node.input(i), results[i]);
  }
}

Results<Gradient> GradientSweep::input_gradients(Node& node, std::span<const Gradient> output_gradients) {
  if (node.op().role() == Role::kLoop) return loop_gradient(WhileLoop::of(node), output_gradients, *this);
  if (is_branch_entrance(node)) return entrance_gradient(node, output_gradients, *this);
  if (is_branch_exit(node)) return exit_gradient(node, output_gradients.front(), *this);

  const OpDef::GradientRule& rule = paths_.rule(node);
  if (!rule) throw not_found("No gradient defined for operation '{}' (op type: {})", node.name(), node.type());
  RuleContext context(node, output_gradients, paths_);
  return rule(context);
}

}  // namespace tensormill
