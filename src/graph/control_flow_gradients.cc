#include "graph/control_flow_gradients.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "graph/expression.h"
#include "graph/gradient_products.h"
#include "graph/gradient_sums.h"
#include "graph/tensor_lists.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

// A loop keeps the factors of a product for later only if their rows are at most this many times as long as those that
// it takes from lists anyway.
constexpr int64_t kMostGrowthOfHistory = 2;

Branch* branch_of(Output value) { return dynamic_cast<Branch*>(value.node->context()); }

// The variables that a loop may write. Null stands for one that the graph does not tell.
absl::flat_hash_set<const Node*> written_variables(WhileLoop& loop) {
  absl::flat_hash_set<const Node*> written;
  for (int id = loop.variable(0).test_argument.node->id(); id < loop.node()->id(); ++id) {
    const Node& node = loop.body().graph().node(id);
    if (!writes_variables(node)) continue;
    for (const Output& input : node.inputs()) {
      if (input.dtype() == DType::kResource) written.insert(variable_behind(input));
    }
  }
  return written;
}

// The terms of a sum within a loop's body, and those of the sums among them.
std::vector<Output> terms_of(Output total) {
  std::vector<Output> terms;
  absl::flat_hash_set<Output> opened;  // Once each, or sums that share sums would multiply.
  for (std::vector pending{total}; !pending.empty();) {
    const Output term = pending.back();
    pending.pop_back();
    if (term.node->type() == "AddN" && opened.insert(term).second) {
      pending.insert(pending.end(), term.node->inputs().rbegin(), term.node->inputs().rend());
    } else {
      terms.push_back(term);
    }
  }
  return terms;
}

// How much the nodes from `first` on take from lists, in elements for each row of a batch, as far as that is known.
int64_t width_of_lists_read(const Node& first) {
  int64_t width = 0;
  for (int id = first.id(); id < first.graph().size(); ++id) {
    Node& node = first.graph().node(id);
    if (node.type() != "TensorListPopBack" && node.type() != "TensorListGetItem") continue;
    const Dims dims = node.output(node.output_count() - 1).shape().dims();
    if (dims.size() > 1) width += std::max<int64_t>(Shape(Dims(dims.begin() + 1, dims.end())).size(), 0);
  }
  return width;
}

// Builds the gradient of one loop. Each of its iterations pops what the matching forward iteration pushed.
class BackwardLoop {
 public:
  BackwardLoop(WhileLoop& forward, const GradientSweep& outer)
      : forward_(forward),
        graph_(forward.body().graph()),
        backward_(graph_.own<WhileLoop>(graph_)),
        outer_(outer),
        written_(written_variables(forward)) {}

  std::vector<Gradient> build(std::span<const Gradient> gradients);

 private:
  // The variables of the backward loop that hold the gradient of one forward variable.
  struct Carrier {
    int forward;
    int values = -1;
    int indices = -1;  // If the gradient is sparse. Both are then lists.
    Gradient no_rows;
    std::vector<std::pair<int, int>> factors;  // Lists, for the products that are left until after the loop.
  };

  // A variable that gathers rows, to be joined after the loop.
  struct List {
    DType dtype;
    Shape shape;
    Output joined;
  };

  Output recall(Output value, const GradientSweep& sweep);
  Output recall_extents(Output value);
  Output read_before_loop(const Node& read);
  Output add_countdown();
  void accumulate(Carrier& carrier, const Gradient& term);
  int add_list(Output first, Output each);
  int keep_factor(Output factor, int64_t width);
  Output joined_list(int list);
  std::vector<Gradient> totals(const Carrier& carrier);

  WhileLoop& forward_;
  Graph& graph_;
  WhileLoop& backward_;
  const GradientSweep& outer_;
  absl::flat_hash_set<const Node*> written_;
  absl::flat_hash_map<Output, Output> measurable_;  // For forward tensors: something here with the same extents.
  absl::flat_hash_map<Output, int> factor_lists_;
  absl::flat_hash_map<int, List> lists_;  // By variable.
  int64_t widest_factor_ = 0;
  Node* start_ = nullptr;  // It waits for whatever the forward loop waits for.
};

// What stands in the backward body for a tensor of the forward body.
Output BackwardLoop::recall(Output value, const GradientSweep& sweep) {
  const Node& node = *value.node;
  if (!encloses(&forward_.body(), node.context())) return {};
  if (const Output handle = handle_outside(forward_.body(), value)) return handle;
  if (const Output read = node.op().role() == Role::kRead ? read_before_loop(node) : Output{}) return read;
  if (!is_assigned_in_loop(value)) {
    if (const Output outer = outer_value(value)) return outer;
    if (node.type() == "Identity" && node.control_inputs().empty()) return node.input(0);
  }

  const ContextScope scope(graph_, &backward_.body());
  if (node.type() == "Const") return constant(graph_, node.attr<Tensor>("value"));
  scope->device = forward_.node()->device();
  const int index = backward_.add_variable(forward_.history(value), Shape::scalar());
  const Output list = backward_.variable(index).argument;
  scope->context = sweep.counterpart(node.context());
  const auto [rest, element] = pop(list, value.dtype(), element_shape(graph_, value.shape()));
  backward_.set_next(index, merge_out_of_branches(rest, list));
  measurable_[value] = element;
  return element;
}

// With an unknown batch size, nearly every tensor is measured. Its shape is all that the loop then has to keep.
Output BackwardLoop::recall_extents(Output value) {
  while (value.node->type() == "Identity" && value.node->context() == &forward_.body()) value = value.node->input(0);
  if (const auto known = measurable_.find(value); known != measurable_.end()) return known->second;
  if (value.node->context() != &forward_.body() || !kPlainTypes.contains(value.dtype()) ||
      value.node->op().role() == Role::kRead || outer_value(value) || variable_behind(value) != nullptr) {
    return {};
  }
  const ContextScope scope(graph_, &forward_.body());
  scope->device = value.node->device();
  const Output shape = shape_of(value, DType::kInt64);
  scope->context = &backward_.body();
  const Output blank = apply("Fill", {shape, scalar_like(value, 0)});
  blank.node->refine_shape(0, value.shape());
  return measurable_[value] = blank;
}

// Every iteration reads the same value of a variable that the loop does not write, so none needs to keep it.
Output BackwardLoop::read_before_loop(const Node& read) {
  const Output handle = handle_outside(forward_.body(), read.input(0));
  if (!handle || written_.contains(handle.node) || written_.contains(nullptr)) return {};
  const ContextScope scope(graph_, forward_.body().parent());
  if (start_ == nullptr) {
    scope->control_inputs = forward_.node()->control_inputs();
    start_ = tensormill::apply("IdentityN", forward_.node()->inputs()).node;
  }
  scope->control_inputs = {start_};
  return apply("ReadVariableOp", {handle}, {{"dtype", read.attr("dtype")}});
}

// Gives the loop's test.
Output BackwardLoop::add_countdown() {
  const int index = backward_.add_variable(forward_.trip_count(), Shape::scalar());
  const ContextScope scope(graph_, &backward_.body());
  backward_.set_next(index, backward_.variable(index).argument - 1);
  scope->context = &backward_.test();
  return apply("Greater", {backward_.variable(index).test_argument, int_scalar(graph_, 0)});
}

// Adds a list that starts with `first`, so that it is never empty, and gains `each` in every iteration.
int BackwardLoop::add_list(Output first, Output each) {
  const ContextScope scope(graph_, backward_.body().parent());
  const int index = backward_.add_variable(push(empty_list(graph_, first.dtype(), {}), first), Shape::scalar());
  scope->context = &backward_.body();
  backward_.set_next(index, push(backward_.variable(index).argument, each));
  Dims dims = first.shape().dims();
  if (!dims.empty()) dims[0] = kUnknown;  // Only the first element has no rows.
  lists_[index] = {first.dtype(), dims.empty() ? Shape() : Shape(dims)};
  return index;
}

int BackwardLoop::keep_factor(Output factor, int64_t width) {
  if (!factor_lists_.contains(factor)) {
    factor_lists_[factor] = add_list(constant(graph_, Tensor(factor.dtype(), {0, width})), factor);
  }
  return factor_lists_[factor];
}

Output BackwardLoop::joined_list(int list) {
  auto& [dtype, shape, joined] = lists_.at(list);
  if (!joined) joined = concatenate_list(backward_.node()->output(list), dtype, shape);
  return joined;
}

// Sums the gradient of an invariant over the iterations. Sparse ones stay so: a loop may look up a large embedding.
void BackwardLoop::accumulate(Carrier& carrier, const Gradient& term) {
  const Output invariant = forward_.variable(carrier.forward).initial;
  const ContextScope scope(graph_, backward_.body().parent());
  if (term.is_sparse()) {
    carrier.no_rows = sparse_zero_gradient(invariant, term.indices.dtype());
    carrier.values = add_list(carrier.no_rows.values, term.values);
    carrier.indices = add_list(carrier.no_rows.indices, term.indices);
    return;
  }
  std::vector<Gradient> others;
  for (const Output& part : terms_of(term.values)) {
    scope->context = &backward_.body();
    if (is_shallow_product(part) && std::ranges::max(part.shape().dims()) <= widest_factor_) {
      scope->context = backward_.body().parent();
      const int lefts = keep_factor(part.node->input(0), part.shape()[0]);
      carrier.factors.emplace_back(lefts, keep_factor(part.node->input(1), part.shape()[1]));
    } else {
      others.emplace_back(part);
    }
  }
  if (others.empty()) return;
  if (carrier.factors.empty()) others = {term};
  scope->context = backward_.body().parent();
  carrier.values = backward_.add_variable(zero_gradient(invariant), value_shape(invariant));
  scope->context = &backward_.body();
  others.insert(others.begin(), backward_.variable(carrier.values).argument);
  backward_.set_next(carrier.values, sum(others).values);
}

// What the finished loop gives to the gradient of an invariant.
std::vector<Gradient> BackwardLoop::totals(const Carrier& carrier) {
  if (carrier.no_rows)
    return {Gradient{joined_list(carrier.values), joined_list(carrier.indices), carrier.no_rows.dense_shape}};
  std::vector<Gradient> terms;
  if (carrier.values >= 0) terms.emplace_back(backward_.node()->output(carrier.values));
  for (const auto& [lefts, rights] : carrier.factors) {
    const Output left = joined_list(lefts);
    terms.emplace_back(joined_product(left, joined_list(rights)));
  }
  return terms;
}

std::vector<Gradient> BackwardLoop::build(std::span<const Gradient> gradients) {
  const Output proceed = add_countdown();
  std::vector<Carrier> changing;
  std::vector<Carrier> invariants;
  for (int i = 0; i < static_cast<int>(gradients.size()); ++i) {
    const WhileLoop::Variable variable = forward_.variable(i);
    if (!outer_.paths().contains(variable.argument)) continue;
    if (variable.is_invariant() || variable.initial.dtype() == DType::kResource) {
      invariants.push_back({i});
    } else {
      const Output last = gradients[i] ? dense(gradients[i]) : zero_gradient(forward_.node()->output(i));
      changing.push_back({i, backward_.add_variable(last, variable.argument.node->attr<Shape>("shape"))});
    }
  }

  {
    const ContextScope inside(graph_, &backward_.body());
    GradientSweep sweep = outer_.nested();
    backward_.set_substitution(
        {[&](Output value) { return recall(value, sweep); }, [&](Output value) { return recall_extents(value); }});
    std::vector<Output> ends;
    for (const Carrier& carrier : changing) {
      ends.push_back(forward_.variable(carrier.forward).next);
      sweep.add(ends.back(), backward_.variable(carrier.values).argument);
    }
    sweep.run(ends);
    for (const Carrier& carrier : changing) {
      const Output argument = forward_.variable(carrier.forward).argument;
      const Gradient gradient = sweep.total(argument);
      backward_.set_next(carrier.values, gradient ? dense(gradient) : zero_gradient(argument));
    }
    widest_factor_ = kMostGrowthOfHistory * width_of_lists_read(*proceed.node);
    for (Carrier& carrier : invariants) {
      if (const Gradient term = sweep.total(forward_.variable(carrier.forward).argument)) accumulate(carrier, term);
    }
    backward_.set_substitution({});
  }
  backward_.finish(proceed, forward_.node()->attr<int64_t>("parallel_iterations"));

  std::vector<Gradient> results(gradients.size());
  for (const Carrier& carrier : changing) results[carrier.forward] = backward_.node()->output(carrier.values);
  for (const Carrier& carrier : invariants) {
    std::vector<Gradient> terms = totals(carrier);
    if (gradients[carrier.forward]) terms.push_back(gradients[carrier.forward]);
    results[carrier.forward] = sum(terms);
  }
  return results;
}

}  // namespace

bool is_branch_entrance(Node& node) {
  return node.op().role() == Role::kSwitch && (outer_value(node.output(0)) || outer_value(node.output(1)));
}

bool is_branch_exit(const Node& node) {
  if (node.op().role() != Role::kMerge || node.inputs().size() != 2) return false;
  const Branch* first = branch_of(node.input(0));
  return first != nullptr && first->parent() == node.context() && &first->sibling() == branch_of(node.input(1));
}

Gradient entrance_gradient(Node& entrance, std::span<const Gradient> gradients, const GradientSweep& sweep) {
  const Output input = entrance.input(0);
  const int side = outer_value(entrance.output(1)) ? 1 : 0;
  if (gradients[1 - side]) throw unimplemented("Only output {} leads into a branch, so only it has a gradient", side);
  const Gradient& gradient = gradients[side];
  if (!gradient) return {};
  auto& branch = dynamic_cast<Branch&>(*sweep.counterpart(entrance.context()));
  const ContextScope scope(input.graph(), &branch.sibling());
  if (!gradient.is_sparse()) return branch.merge(gradient.values, zero_gradient(input));
  const Gradient none = sparse_zero_gradient(input, gradient.indices.dtype());
  scope->context = branch.parent();
  return {branch.merge(gradient.values, none.values), branch.merge(gradient.indices, none.indices),
          value_shape_of(input)};
}

std::vector<Gradient> exit_gradient(const Node& exit, const Gradient& gradient, const GradientSweep& sweep) {
  std::vector<Gradient> results;
  for (const Output& input : exit.inputs()) {
    const auto enter = [&](Output part) {
      return part ? capture(sweep.counterpart(input.node->context()), part) : part;
    };
    results.push_back(sweep.paths().contains(input)
                          ? Gradient{enter(gradient.values), enter(gradient.indices), enter(gradient.dense_shape)}
                          : Gradient{});
  }
  return results;
}

std::vector<Gradient> loop_gradient(WhileLoop& forward, std::span<const Gradient> gradients,
                                    const GradientSweep& sweep) {
  return BackwardLoop(forward, sweep).build(gradients);
}

}  // namespace tensormill
