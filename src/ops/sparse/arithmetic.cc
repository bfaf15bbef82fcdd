// Ops that combine entries: those of two sparse tensors at one point, or those of one tensor along some axes.
#include <array>
#include <cmath>

#include "base/parallel_ranges.h"
#include "ops/sparse/entries.h"

namespace tensormill::ops {
namespace {

Tensor elementwise(Fn fn, const Tensor& x, const Tensor& y) { return ir::apply(fn, x.dtype(), std::array{x, y}); }

// Two operands.

SparseShape union_shape(const Inference& op) {
  return {.rank = merge(SparseShape::of(op, 0).rank, SparseShape::of(op, 3).rank)};
}

// `fn` of the operands wherever either has an entry, in order.
struct Combination {
  Sparse result;
  Dims rows_of_a;  // For each entry of the result, or kNoRow.
  Dims rows_of_b;

  Combination(const KernelContext& op, Fn fn) {
    const Sparse a = Sparse::of(op, 0).sorted();
    const Sparse b = Sparse::of(op, 3).sorted();
    if (a.shape != b.shape) {
      throw invalid_argument("The operands' shapes, {} and {}, must be equal", to_string(a.shape), to_string(b.shape));
    }
    for (const Sparse* operand : {&a, &b}) check_points(a.shape, operand->indices);
    const Points of_a(a.indices);
    const Points of_b(b.indices);
    const int64_t a_count = a.count();
    const int64_t b_count = b.count();
    std::vector<const char*> points(a_count + b_count);
    rows_of_a.resize(points.size());
    rows_of_b.resize(points.size());
    const std::array<int64_t*, 2> to{rows_of_a.data(), rows_of_b.data()};
    size_t count = 0;
    for (int64_t i = 0, j = 0; i < a_count || j < b_count; ++count) {
      const auto order = i < a_count && j < b_count ? compare(of_a[i], of_b[j]) : b_count - j <=> a_count - i;
      const bool takes_a = std::is_lteq(order);
      const bool takes_b = std::is_gteq(order);
      const std::array choices{of_b[j].data(), of_a[i].data()};
      points[count] = reinterpret_cast<const char*>(choices[static_cast<int>(takes_a)]);
      to[0][count] = takes_a ? i : kNoRow;
      to[1][count] = takes_b ? j : kNoRow;
      i += static_cast<int>(takes_a);
      j += static_cast<int>(takes_b);
    }
    rows_of_a.resize(count);
    rows_of_b.resize(count);
    result.shape = a.shape;
    result.indices = Tensor(DType::kInt64, {std::ssize(rows_of_a), a.rank()});
    collect_rows(std::span(points).first(count), result.indices);
    result.values = elementwise(fn, take_rows(a.values, rows_of_a), take_rows(b.values, rows_of_b));
  }
};

// Only where two entries meet can the sum be dropped.
std::vector<Tensor> add(KernelContext& op) {
  const auto [sum, rows_of_a, rows_of_b] = Combination(op, Fn::kAdd);
  const double threshold = op.input(6).number();
  if (threshold <= 0) return sum.parts();
  const Tensor values = converted(sum.values, DType::kComplex128);
  Dims kept;
  for (int64_t i = 0; i < sum.count(); ++i) {
    const bool is_small = std::hypot(values.data<double>()[2 * i], values.data<double>()[2 * i + 1]) < threshold;
    if (!is_small || rows_of_a[i] == kNoRow || rows_of_b[i] == kNoRow) kept.push_back(i);
  }
  return sum.take(kept).parts();
}

void define_binary_ops(OpRegistry& registry) {
  const auto binary = [&](const char* name, DTypeSet dtypes) -> OpDef& {
    return sparse_input(sparse_input(registry.op(name), "a_"), "b_").attr("T", dtypes);
  };
  sparse_output(binary("SparseAdd", kNumberTypes), "sum_")
      .input("thresh: Treal")
      .attr("Treal", kRealTypes)
      .shape([](const Inference& op) {
        op.input(6).with_rank(0);
        return union_shape(op).parts();
      })
      .kernel(add)
      .gradient([](Backprop& op) {
        const auto values = apply_all("SparseAddGrad", {op.grad(1), op.input(0), op.input(3), op.output(0)});
        return std::vector<Output>{{}, values[0], {}, {}, values[1]};
      });

  registry.op("SparseAddGrad")
      .input("backprop_val_grad: T")
      .input("a_indices: int64")
      .input("b_indices: int64")
      .input("sum_indices: int64")
      .output("a_val_grad: T")
      .output("b_val_grad: T")
      .attr("T", kNumberTypes)
      .shape([](const Inference& op) {
        const Shape points{kUnknown, merge(op.input(3), {op.input(0).with_rank(1)[0], kUnknown})[1]};
        return std::vector<Shape>{{merge(op.input(1), points)[0]}, {merge(op.input(2), points)[0]}};
      })
      .kernel([](KernelContext& op) {
        return std::vector{look_up(op.input(3), op.input(0), op.input(1)),
                           look_up(op.input(3), op.input(0), op.input(2))};
      });

  for (const Fn fn : {Fn::kMin, Fn::kMax}) {
    binary(fn == Fn::kMin ? "SparseSparseMinimum" : "SparseSparseMaximum", kRealTypes)
        .output("output_indices: int64")
        .output("output_values: T")
        .shape([](const Inference& op) { return std::vector<Shape>{{kUnknown, union_shape(op).rank}, {kUnknown}}; })
        .kernel([fn](KernelContext& op) {
          const Sparse result = Combination(op, fn).result;
          return std::vector{result.indices, result.values};
        });
  }
}

// Reductions.

// The entries, grouped by their coordinates on the axes that are not reduced.
struct Groups {
  Dims shape;     // Of the result.
  Tensor points;  // Of each group in the result, in order.
  Dims entries;   // Group by group.
  Dims numbers;   // The group of each of those.

  Groups(const Sparse& x, const Dims& axes, bool keep_dims) {
    check_points(x.shape, x.indices);
    Dims sources = first_rows(x.rank());  // For each axis of the result, that of x, or kNoRow.
    for (const int64_t axis : axes) sources[normalize_axis(axis, x.rank())] = kNoRow;
    if (!keep_dims) sources.erase(std::remove(sources.begin(), sources.end(), kNoRow), sources.end());
    for (const int64_t axis : sources) shape.push_back(axis == kNoRow ? 1 : x.shape[axis]);

    const Tensor projected(DType::kInt64, {x.count(), std::ssize(shape)});
    const Points given(x.indices);
    auto* coordinate = projected.data<int64_t>();
    for (int64_t entry = 0, count = x.count(); entry < count; ++entry) {
      for (const int64_t axis : sources) *coordinate++ = axis == kNoRow ? 0 : given[entry][axis];
    }
    entries = sorted_order(projected);
    numbers.resize(entries.size());
    const Points places(projected);
    std::vector<int64_t> firsts;
    for (int64_t* number = numbers.data(); const int64_t entry : entries) {
      if (firsts.empty() || precedes(places[firsts.back()], places[entry])) firsts.push_back(entry);
      *number++ = std::ssize(firsts) - 1;
    }
    points = take_rows(projected, firsts);
  }

  Tensor reduce(Reduction reduction, const Tensor& values) const {
    return reduce_rows(reduction, values, entries, numbers, points.dims()[0]);
  }
};

SparseShape reduced_shape(const Inference& op) {
  if (op.input(3).rank() > 1) throw invalid_argument("The axes must be a scalar or a vector");
  const int64_t rank = SparseShape::of(op).rank;
  return {.rank = op.attr<bool>("keep_dims") ? rank : kUnknown};
}

Groups groups_of(const KernelContext& op) {
  return {Sparse::of(op), op.input(3).integers(), op.attr<bool>("keep_dims")};
}

Tensor reduce_to_dense(KernelContext& op, Reduction reduction) {
  const Groups groups = groups_of(op);
  const Dims positions = positions_in(groups.shape, groups.points);
  Dims targets = groups.numbers;
  for (int64_t& target : targets) target = positions[target];
  return reduce_rows(reduction, op.input(1), groups.entries, targets, element_count(groups.shape))
      .reshaped(groups.shape);
}

std::vector<Output> sum_gradient(Backprop& op) {
  const Output rank = apply("Size", {op.input(2)});
  const Output axes = apply("FloorMod", {op.input(3), rank});
  const Output is_kept = cast(apply("UnsortedSegmentProd", {zeros_like(axes), axes, rank}), DType::kInt64);
  const Output sums = reshape(op.grad(), is_kept * op.input(2) + (1 - is_kept));
  return {{}, apply("GatherNd", {sums, op.input(0) * is_kept})};
}

Tensor softmax(KernelContext& op) {
  constexpr int64_t kLeastEntriesOfTask = 2048;
  const Sparse x = Sparse::of(op);
  const Groups rows(x, {-1}, false);
  const Tensor logits = converted(x.values, DType::kFloat64);
  const Tensor result(DType::kFloat64, logits.dims());
  const auto normalize = [from = logits.data<const double>(),
                          to = result.data<double>()](std::span<const int64_t> row) {
    double largest = -HUGE_VAL;
    double total = 0;
    for (const int64_t entry : row) largest = std::max(largest, from[entry]);
    for (const int64_t entry : row) total += to[entry] = std::exp(from[entry] - largest);
    for (const int64_t entry : row) to[entry] /= total;
  };
  const int64_t count = rows.points.dims()[0];
  parallel_ranges(count, kLeastEntriesOfTask * count / (1 + x.count()), [&](int64_t begin, int64_t end) {
    const std::span numbers(rows.numbers);
    size_t last = std::ranges::lower_bound(numbers, begin) - numbers.begin();
    for (int64_t row = begin; row < end; ++row) {
      const size_t first = last;
      while (last < numbers.size() && numbers[last] == row) ++last;
      normalize(std::span(rows.entries).subspan(first, last - first));
    }
  });
  return converted(result, x.values.dtype());
}

std::vector<Output> softmax_gradient(Backprop& op) {
  const Output weighted = op.grad() * op.output();
  const Output sums =
      apply("SparseReduceSum", {op.input(0), weighted, op.input(2), int_scalar(op.graph(), -1)}, {{"keep_dims", true}});
  return {{}, apply("SparseDenseCwiseAdd", {op.input(0), op.grad(), op.input(2), -sums}) * op.output()};
}

void define_reductions(OpRegistry& registry) {
  const auto reductions = [&](const std::string& name, DTypeSet dtypes, Reduction reduction) -> OpDef& {
    const auto define = [&](const std::string& full_name) -> OpDef& {
      return sparse_input(registry.op(full_name), "input_")
          .input("reduction_axes: int32")
          .attr("keep_dims: bool", false)
          .attr("T", dtypes);
    };
    sparse_output(define(name + "Sparse"), "output_")
        .shape([](const Inference& op) { return reduced_shape(op).parts(); })
        .kernel([reduction](KernelContext& op) {
          const Groups groups = groups_of(op);
          return Sparse{groups.points, groups.reduce(reduction, op.input(1)), groups.shape}.parts();
        });
    return define(name)
        .output("output: T")
        .shape([](const Inference& op) { return Shape::of_rank(reduced_shape(op).rank); })
        .kernel([reduction](KernelContext& op) { return reduce_to_dense(op, reduction); });
  };
  reductions("SparseReduceSum", kNumberTypes, Reduction::kSum).gradient(sum_gradient);
  reductions("SparseReduceMax", kRealTypes, Reduction::kMax);

  sparse_input(registry.op("SparseSoftmax"), "sp_")
      .output("output: T")
      .attr("T", kFloatTypes)
      .shape([](const Inference& op) { return Shape{SparseShape::of(op).count}; })
      .kernel(softmax)
      .gradient(softmax_gradient);
}

const OpFamily kBinaryOps(define_binary_ops);
const OpFamily kReductions(define_reductions);

}  // namespace
}  // namespace tensormill::ops
