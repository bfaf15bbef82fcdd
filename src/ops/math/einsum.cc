// Einstein summation of one or two arrays, as at most one batched product.
#include <algorithm>
#include <map>

#include "ops/array/zeros.h"
#include "ops/math/elementwise.h"
#include "ops/math/matmul.h"

namespace tensormill::ops {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

// The name of each axis: a letter, or under an ellipsis its place from the back, which is negative.
using Labels = Dims;

template <typename Range, typename Label>
bool has(const Range& labels, Label label) {
  return std::ranges::find(labels, label) != labels.end();
}

// One side of a comma or of the arrow.
struct Subscript {
  explicit Subscript(std::string_view given) : text(given), letters(given), ellipsis(given.find(kEllipsis)) {
    if (has_ellipsis()) letters.erase(ellipsis, kEllipsis.size());
    if (letters.find_first_not_of(kLetters) != std::string::npos)
      throw invalid_argument("The subscripts '{}' must be letters, with at most one ellipsis", text);
  }

  bool has_ellipsis() const { return ellipsis != std::string::npos; }

  Labels labels(int64_t rank) const {
    Labels result(letters.begin(), letters.end());
    for (int64_t back = 1; back <= rank - std::ssize(letters); ++back) result.insert(result.begin() + ellipsis, -back);
    return result;
  }

  std::string text;
  std::string letters;
  size_t ellipsis;
};

// Those of the inputs, and then that of the output.
std::vector<Subscript> subscripts_of(const OpContext& op) {
  const std::string_view equation = op.attr<std::string>("equation");
  const size_t arrow = equation.find("->");
  const size_t comma = std::min(equation.find(','), arrow);
  if (arrow == std::string_view::npos || op.input_count() != (comma < arrow ? 2 : 1)) {
    throw invalid_argument("The equation '{}' must have '->' after the subscripts of one or two inputs", equation);
  }
  std::vector subscripts{Subscript(equation.substr(0, comma))};
  if (comma < arrow) subscripts.emplace_back(equation.substr(comma + 1, arrow - comma - 1));
  subscripts.emplace_back(equation.substr(arrow + 2));
  return subscripts;
}

Shape einsum_shape(const Inference& op) {
  const std::vector<Subscript> subscripts = subscripts_of(op);
  std::map<int64_t, int64_t> extents;
  Shape shared = Shape::scalar();  // What the ellipses broadcast to.
  for (int i = 0; i < op.input_count(); ++i) {
    const Subscript& subscript = subscripts[i];
    const auto named = static_cast<int>(subscript.letters.size());
    const Shape input = subscript.has_ellipsis() ? op.input(i).with_rank_at_least(named) : op.input(i).with_rank(named);
    Dims under_ellipsis;
    for (int axis = 0; const int64_t label : subscript.labels(input.rank())) {
      int64_t& extent =
          label < 0 ? under_ellipsis.emplace_back(kUnknown) : extents.try_emplace(label, kUnknown).first->second;
      extent = merge(extent, input[axis++]);
    }
    shared = input.has_rank() ? broadcast(shared, under_ellipsis) : Shape();
  }
  const Subscript& output = subscripts.back();
  for (const char letter : output.letters) {
    if (!extents.contains(letter)) throw invalid_argument("The output's axis '{}' is in no input", letter);
  }
  if (!output.has_ellipsis() && shared.rank() > 0) throw invalid_argument("The output needs an ellipsis too");
  if (output.has_ellipsis() && !shared.has_rank()) return {};
  Dims dims;
  for (const int64_t label : output.labels(std::ssize(output.letters) + std::max(shared.rank(), 0))) {
    dims.push_back(label < 0 ? shared[label] : extents.at(label));
  }
  return dims;
}

Labels chained(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// Those of `labels` that are among `others`, or that are not, in order.
Labels among(Labels labels, const Labels& others, bool is_wanted = true) {
  const auto unwanted = std::ranges::remove_if(labels, [&](int64_t label) { return has(others, label) != is_wanted; });
  labels.erase(unwanted.begin(), unwanted.end());
  return labels;
}

Labels without(const Labels& labels, const Labels& others) { return among(labels, others, false); }

// The axes of an array by label. A repeated label stands once, for a diagonal. Axes of extent 1 are left out, so one
// that is broadcast belongs to the other operand alone.
struct Axes {
  Axes(const Labels& all, const Dims& dims) {
    const Dims strides = row_major_strides(dims);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] == 1) continue;
      if (!has(labels, all[axis])) labels.push_back(all[axis]);
      steps[all[axis]].extent = dims[axis];
      steps[all[axis]].stride += strides[axis];
    }
  }

  // A label that the array lacks gets an axis of extent 1.
  ir::Layout layout(const Labels& order) const {
    ir::Layout result;
    for (const int64_t label : order) {
      const Step step = steps.contains(label) ? steps.at(label) : Step{1, 0};
      result.extents.push_back(step.extent);
      result.strides.push_back(step.stride);
    }
    return result;
  }

  int64_t size(const Labels& part) const { return layout(part).size(); }

  // What it costs to bring the elements into another order. Moving the last axis is the dearest.
  double cost_of(const Labels& order) const {
    return order == labels ? 0 : static_cast<double>(size(labels)) * (order.back() == labels.back() ? 1 : 3);
  }

  struct Step {
    int64_t extent;
    int64_t stride;
  };
  Labels labels;
  std::map<int64_t, Step> steps;
};

struct Factor {
  Factor(const Value& x, const Labels& labels) : value(x), axes(labels, x.dims()) {}

  Value arranged(const Labels& order) const { return read(value, axes.layout(order)); }

  Factor summed_but_for(const Labels& needed) const {
    Dims places;
    for (int64_t axis = 0; axis < std::ssize(axes.labels); ++axis) {
      if (!has(needed, axes.labels[axis])) places.push_back(axis);
    }
    return places.empty() ? *this : Factor(sum(arranged(axes.labels), places), among(axes.labels, needed));
  }

  Value value;
  Axes axes;
};

// An order for each kind of axis in a product.
struct Plan {
  Labels batch, rows, inner, columns;

  // The cheaper way to hold an array as matrices: with `first` before `second`, or transposed.
  struct Form {
    Labels order;
    bool is_transposed;
  };
  Form form(const Axes& axes, const Labels& first, const Labels& second) const {
    const Labels plain = chained({batch, first, second});
    const Labels transposed = chained({batch, second, first});
    return axes.cost_of(transposed) < axes.cost_of(plain) ? Form{transposed, true} : Form{plain, false};
  }

  double cost(const Axes& a, const Axes& b, const Axes& c) const {
    return a.cost_of(form(a, rows, inner).order) + b.cost_of(form(b, inner, columns).order) +
           c.cost_of(form(c, rows, columns).order);
  }
};

// Each kind of axis takes its order from one of the arrays that have it.
Plan cheapest_plan(const Axes& a, const Axes& b, const Axes& c) {
  const Labels common = among(a.labels, b.labels);
  const Plan kinds{among(common, c.labels), without(a.labels, common), without(common, c.labels),
                   without(b.labels, common)};
  Plan best = kinds;
  for (const Axes* batch : {&a, &b, &c}) {
    for (int choice = 0; choice < 8; ++choice) {
      const auto order = [&](int bit, const Labels& kind, const Axes& other) {
        return (choice & bit) != 0 ? among(other.labels, kind) : kind;
      };
      const Plan plan{among(batch->labels, kinds.batch), order(1, kinds.rows, c), order(2, kinds.inner, b),
                      order(4, kinds.columns, c)};
      if (plan.cost(a, b, c) < best.cost(a, b, c)) best = plan;
    }
  }
  return best;
}

Factor contract(const Factor& a, const Factor& b, const Axes& result) {
  if (without(among(a.axes.labels, b.axes.labels), result.labels).empty()) {
    return {a.arranged(result.labels) * b.arranged(result.labels), result.labels};
  }
  const Plan plan = cheapest_plan(a.axes, b.axes, result);
  const auto product = [&](const Factor& left, const Labels& rows, const Factor& right, const Labels& columns) {
    const Plan::Form first = plan.form(left.axes, rows, plan.inner);
    const Plan::Form second = plan.form(right.axes, plan.inner, columns);
    const Labels order = chained({plan.batch, rows, columns});
    const Value matrices = multiply(left.arranged(first.order), right.arranged(second.order),
                                    {.batch = result.size(plan.batch),
                                     .m = result.size(rows),
                                     .n = result.size(columns),
                                     .k = left.axes.size(plan.inner),
                                     .transpose_a = first.is_transposed,
                                     .transpose_b = second.is_transposed});
    return Factor(reshape(matrices, result.layout(order).extents), order);
  };
  return plan.form(result, plan.rows, plan.columns).is_transposed ? product(b, plan.columns, a, plan.rows)
                                                                  : product(a, plan.rows, b, plan.columns);
}

Value lower_einsum(Lowering& op) {
  const std::vector<Subscript> subscripts = subscripts_of(op);
  const Dims& dims = op.output_dims();
  const Axes output(subscripts.back().labels(std::ssize(dims)), dims);
  const auto factor = [&](int i) { return Factor(op.input(i), subscripts[i].labels(op.input(i).rank())); };
  const auto reduced = [&](int i) {
    return factor(i).summed_but_for(chained({output.labels, factor(1 - i).axes.labels}));
  };
  const Factor result =
      op.input_count() == 1 ? factor(0).summed_but_for(output.labels) : contract(reduced(0), reduced(1), output);
  const Value values = result.arranged(output.labels);
  if (values.size() == element_count(dims)) return reshape(values, dims);
  return write(Fn::kCopy, zeros(op.builder(), values.dtype(), dims), values, output.layout(output.labels));
}

Output einsum(std::vector<Output> inputs, const std::string& equation) {
  return tensormill::apply("Einsum", std::move(inputs), {{"equation", equation}});
}

// If one input alone has an ellipsis, and its rank is known, spare letters can stand for it. Nothing is then broadcast.
void spell_out_ellipsis(const Node& node, std::vector<Subscript>& subscripts) {
  const auto inputs = std::span(subscripts).first(node.inputs().size());
  if (std::ranges::count_if(inputs, &Subscript::has_ellipsis) != 1) return;
  const int index = inputs.front().has_ellipsis() ? 0 : 1;
  const int64_t count = node.input(index).shape().rank() - std::ssize(inputs[index].letters);
  std::string spare(kLetters);
  std::erase_if(spare, [&](char letter) { return has(node.attr<std::string>("equation"), letter); });
  if (count < 0 || count > std::ssize(spare)) return;
  for (Subscript& each : subscripts) {
    if (each.has_ellipsis()) each = Subscript(each.letters.insert(each.ellipsis, spare, 0, count));
  }
}

// An input's gradient is the same equation, solved for that input.
Output input_gradient(Backprop& op, const std::vector<Subscript>& subscripts, int index) {
  const Subscript& own = subscripts[index];
  std::vector operands{op.grad()};
  std::string given = subscripts.back().text;
  if (op.input_count() == 2) {
    operands.push_back(conjugate(op.input(1 - index)));
    given += ',' + subscripts[1 - index].text;
  }
  std::string reached = own.letters;
  std::erase_if(reached, [&](char letter) { return !has(given, letter); });
  const bool may_broadcast = std::ranges::any_of(subscripts, &Subscript::has_ellipsis);
  if (!may_broadcast && reached == own.letters) return einsum(operands, given + "->" + reached);

  // What was broadcast is summed, and what was summed alone is broadcast.
  const Output x = op.input(index);
  if (may_broadcast) reached.insert(0, kEllipsis);
  const Output part =
      sum_over_broadcast(einsum(operands, given + "->" + reached), einsum({x}, own.text + "->" + reached));
  return einsum({part, apply("OnesLike", {x})}, fmt::format("{0},{1}->{1}", reached, own.text));
}

void define_ops(OpRegistry& registry) {
  registry.op("Einsum")
      .input("inputs: N * T")
      .output("output: T")
      .attr("equation: string")
      .attr("N: int")
      .attr("T", kNumberTypes)
      .shape(einsum_shape)
      .lower(lower_einsum)
      .gradient([](Backprop& op) {
        std::vector<Subscript> subscripts = subscripts_of(op);
        spell_out_ellipsis(op.node(), subscripts);
        std::vector<Output> gradients(op.input_count());
        for (int i = 0; i < op.input_count(); ++i) {
          if (op.needs(i)) gradients[i] = input_gradient(op, subscripts, i);
        }
        return gradients;
      });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
