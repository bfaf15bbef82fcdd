// Ops that put numbers into bins, and count them there.
#include <algorithm>
#include <map>

#include "ops/array/binary_search.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/array/zeros.h"
#include "ops/family.h"
#include "ops/ragged/splits.h"

namespace tensormill::ops {
namespace {

// The last two inputs of a counting op are the number of bins and the weights, of which there may be none. `rows` is
// the row of the result for each value, in range. Values past the last bin are left out.
Value count(Lowering& op, const Value& given, const ir::Operand& rows) {
  const Value values = cast(given, DType::kInt64);
  const Value& weights = op.inputs().back();
  const int64_t size = op.output_dims().back();
  const int64_t total = element_count(op.output_dims());
  check(values >= 0, "Input arr must be non-negative, but holds {}", {values});
  const bool is_binary = op.node().attrs().contains("binary_output") && op.attr<bool>("binary_output");
  // Counts are exact in any dtype up to 2**24, but a sum of weights needs the precision.
  const bool is_weighted = weights.size() > 0 && !is_binary;
  const bool is_exact =
      kIntegerTypes.contains(weights.dtype()) || is_binary || (!is_weighted && values.size() <= 1 << 24);
  const DType wide = is_exact ? weights.dtype() : DType::kFloat64;
  const Value terms = is_weighted ? cast(weights, wide) : full(op.builder(), wide, {}, 1);
  const Value row = rows.value ? rows.value : full(op.builder(), DType::kInt64, {}, rows);
  const Value bins = select((values >= 0) & (values < size), row * size + values, total);
  const Value counts = scatter(is_binary ? Fn::kCopy : Fn::kAdd, zeros(op.builder(), wide, {total + 1}), bins, terms);
  return cast(reshape(slice(counts, {0}, {total}), op.output_dims()), weights.dtype());
}

// The result's shape, given that of the values and that of its rows.
Shape counts_shape(const Inference& op, const Shape& values, const Shape& rows) {
  if (op.inputs().back().size() > 0) merge(values, op.inputs().back());
  return joined({rows, {scalar_extent(op, op.input_count() - 2)}});
}

// A matrix is counted row by row.
Shape rows_of(const Shape& input) {
  if (input.rank() > 2) throw invalid_argument("The input must be a vector or a matrix, not {}", to_string(input));
  return input.has_rank() ? leading(input, std::max(input.rank() - 1, 0)) : input;
}

Value lower_ragged_count(Lowering& op) {
  const Value& splits = op.input(0);
  const Value& values = op.input(1);
  const int64_t rows = splits.size() - 1;
  const Value ends = slice(splits, {1}, {rows});
  const std::string rule = fmt::format("The row splits must rise from 0 to {}", values.size());
  check(equal(slice(splits, {0}, {1}), 0) & equal(slice(splits, {rows}, {1}), values.size()), rule);
  check(slice(splits, {0}, {rows}) <= ends, rule);
  const Value row = minimum(count_passed(ends, iota(op.builder(), {values.size()}, 0), true), rows - 1);
  return rows == 0 ? zeros(op.builder(), op.attr<DType>("T"), op.output_dims()) : count(op, values, row);
}

Value lower_sparse_count(Lowering& op) {
  const Value& values = op.input(1);
  if (op.output_dims().size() == 1) return count(op, values, 0);
  const Value rows = reshape(slice(op.input(0), {0, 0}, {values.size(), 1}), values.dims());
  return count(op, values, checked_indices(rows, op.output_dims()[0], "indices[:, 0]"));
}

void define_counts(OpRegistry& registry) {
  const auto counting = [](OpDef& op) -> OpDef& {
    const bool is_first = op.name() == "Bincount";
    if (!is_first) op.attr("Tidx", kIndexTypes).attr("binary_output: bool", false);
    return op.known_input(is_first ? "size: int32" : "size: Tidx")
        .input("weights: T")
        .output(is_first ? "bins: T" : "output: T")
        .attr("T", kIndexTypes | DTypeSet{DType::kFloat32, DType::kFloat64})
        .no_gradient();
  };
  counting(registry.op("Bincount").input("arr: int32"))
      .shape([](const Inference& op) { return counts_shape(op, op.input(0), Shape::scalar()); })
      .lower([](Lowering& op) { return count(op, op.input(0), 0); });

  counting(registry.op("DenseBincount").input("input: Tidx"))
      .shape([](const Inference& op) { return counts_shape(op, op.input(0), rows_of(op.input(0))); })
      .lower([](Lowering& op) {
        const Value& values = op.input(0);
        return values.rank() == 2 ? count(op, values, iota(op.builder(), values.dims(), 0)) : count(op, values, 0);
      });

  counting(registry.op("RaggedBincount").input("splits: int64").input("values: Tidx"))
      .shape([](const Inference& op) { return counts_shape(op, op.input(1).with_rank(1), {row_count(op.input(0))}); })
      .lower(lower_ragged_count);

  counting(
      registry.op("SparseBincount").input("indices: int64").input("values: Tidx").known_input("dense_shape: int64"))
      .shape([](const Inference& op) {
        merge(op.input(0), {op.input(1).with_rank(1)[0], op.input(2).with_rank(1)[0]});
        return counts_shape(op, op.input(1), rows_of(op.shape_value(2)));
      })
      .lower(lower_sparse_count);
}

// The same counts as a sparse tensor, which has as many bins as the values need. Gives the row of each value, and the
// shape of the rows.
std::pair<Dims, Dims> counted_rows(const KernelContext& op, const Tensor& values) {
  Dims rows(values.size());
  if (op.node().type().starts_with("Ragged")) {
    const Dims splits = checked_splits(op.input(0), values.size());
    for (int64_t row = 1; row < std::ssize(splits); ++row)
      std::fill(rows.begin() + splits[row - 1], rows.begin() + splits[row], row - 1);
    return {rows, {std::ssize(splits) - 1}};
  }
  const bool is_sparse = op.node().type().starts_with("Sparse");
  const Dims outer = rows_of(is_sparse ? op.input(2).integers() : values.dims()).dims();
  for (int64_t i = 0; i < values.size() && !outer.empty(); ++i) {
    rows[i] = is_sparse ? op.input(0).data<int64_t>()[2 * i] : i / values.dims()[1];
    if (rows[i] < 0 || rows[i] >= outer[0]) throw invalid_argument("Row {} is not in [0, {})", rows[i], outer[0]);
  }
  return {rows, outer};
}

std::vector<Tensor> count_sparsely(KernelContext& op) {
  const Tensor& input = op.input(op.input_count() == 2 ? 0 : 1);
  const Tensor& weights = op.inputs().back();
  const Dims values = input.integers();
  auto [rows, shape] = counted_rows(op, input);
  const int64_t most = op.attr<int64_t>("maxlength");
  const bool is_binary = op.attr<bool>("binary_output");
  int64_t bins = std::max({most, op.attr<int64_t>("minlength"), int64_t{1}});
  std::map<std::pair<int64_t, int64_t>, double> counts;
  for (int64_t i = 0; i < input.size(); ++i) {
    if (values[i] < 0) throw invalid_argument("The values must be non-negative, but hold {}", values[i]);
    if (most >= 0 && values[i] >= most) continue;
    double& total = counts[{rows[i], values[i]}];
    total = is_binary ? 1 : total + (weights.size() > 0 ? weights.number(i) : 1);
    bins = std::max(bins, add_extents(values[i], 1));
  }
  Dims coordinates;
  const Tensor totals(DType::kFloat64, {std::ssize(counts)});
  for (auto* next = totals.data<double>(); const auto& [place, total] : counts) {
    if (!shape.empty()) coordinates.push_back(place.first);
    coordinates.push_back(place.second);
    *next++ = total;
  }
  shape.push_back(most >= 0 ? most : bins);
  return {Tensor::of_integers(DType::kInt64, coordinates).reshaped({totals.size(), std::ssize(shape)}),
          converted(totals, weights.dtype()), Tensor::of_integers(DType::kInt64, shape)};
}

void define_sparse_counts(OpRegistry& registry) {
  // `rank_of` checks the inputs that give the rows.
  const auto counting = [](OpDef& definition, int64_t (*rank_of)(const Inference&)) {
    definition.input("weights: output_type")
        .output("output_indices: int64")
        .output("output_values: output_type")
        .output("output_dense_shape: int64")
        .attr("T", kIndexTypes)
        .attr("minlength: int", -1)
        .attr("maxlength: int", -1)
        .attr("binary_output: bool")
        .attr("output_type", kIndexTypes | DTypeSet{DType::kFloat32, DType::kFloat64})
        .shape([rank_of](const Inference& op) {
          if (op.inputs().back().size() > 0) merge(op.input(op.input_count() == 2 ? 0 : 1), op.inputs().back());
          return std::vector{Shape{kUnknown, rank_of(op)}, Shape{kUnknown}, Shape{rank_of(op)}};
        })
        .kernel(count_sparsely)
        .no_gradient();
  };
  counting(registry.op("DenseCountSparseOutput").input("values: T"),
           [](const Inference& op) -> int64_t { return op.input(0).with_rank_at_least(1).rank(); });
  counting(registry.op("RaggedCountSparseOutput").input("splits: int64").input("values: T"),
           [](const Inference& op) -> int64_t {
             op.input(1).with_rank(1);
             return op.input(0).with_rank(1).rank() + 1;
           });
  counting(
      registry.op("SparseCountSparseOutput").input("indices: int64").input("values: T").input("dense_shape: int64"),
      [](const Inference& op) {
        return merge(op.input(0), {op.input(1).with_rank(1)[0], op.input(2).with_rank(1)[0]})[1];
      });
}

// Values outside the range count in the nearest bin.
Value lower_histogram(Lowering& op) {
  const int64_t count = op.output_dims()[0];
  const Value values = cast(op.input(0), DType::kFloat64);
  const Value range = cast(op.input(1), DType::kFloat64);
  const Value low = read(range, {.base = 0});
  const Value high = read(range, {.base = 1});
  check(low < high, "value_range must be increasing, but is [{}, {}]", {low, high});
  check(equal(values, values), "Histogram values must not contain NaN");
  const Value place = (values - low) / ((high - low) / count);
  const Value bins = cast(select(place > 0, minimum(place, count - 1), 0), DType::kInt64);
  const DType dtype = op.attr<DType>("dtype");
  return scatter(Fn::kAdd, zeros(op.builder(), dtype, {count}), bins, full(op.builder(), dtype, {}, 1));
}

// Integers are compared with the boundaries as float32.
Value lower_bucketize(Lowering& op) {
  const auto& given = op.attr<std::vector<float>>("boundaries");
  const Tensor boundaries(DType::kFloat32, {std::ssize(given)});
  std::ranges::copy(given, boundaries.data<float>());
  const DType dtype = op.input(0).dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  return cast(count_passed(cast(constant(op.builder(), boundaries), dtype), cast(op.input(0), dtype), true),
              DType::kInt32);
}

// Here a bucket includes its upper boundary, and the last takes all that is above.
std::vector<Value> lower_quantile_buckets(Lowering& op) {
  const int features = op.node().output_count();
  std::vector<Value> buckets;
  for (int i = 0; i < features; ++i) {
    const Value& boundaries = op.input(features + i);
    const Value passed = count_passed(boundaries, op.input(i), false);
    buckets.push_back(cast(minimum(passed, std::max<int64_t>(boundaries.size() - 1, 0)), DType::kInt32));
  }
  return buckets;
}

void define_ops(OpRegistry& registry) {
  define_counts(registry);
  define_sparse_counts(registry);

  registry.op("HistogramFixedWidth")
      .input("values: T")
      .input("value_range: T")
      .known_input("nbins: int32")
      .output("out: dtype")
      .attr("T", kRealTypes)
      .attr("dtype", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        merge(op.input(1), {2});
        if (scalar_extent(op, 2) == 0) throw invalid_argument("nbins must be positive");
        return Shape{scalar_extent(op, 2)};
      })
      .lower(lower_histogram)
      .no_gradient();

  registry.op("Bucketize")
      .input("input: T")
      .output("output: int32")
      .attr("T", kIndexTypes | DTypeSet{DType::kFloat32, DType::kFloat64})
      .attr("boundaries: list(float)")
      .shape([](const Inference& op) {
        if (!std::ranges::is_sorted(op.attr<std::vector<float>>("boundaries")))
          throw invalid_argument("The boundaries must be sorted");
        return op.input(0);
      })
      .lower(lower_bucketize)
      .no_gradient();

  registry.op("BoostedTreesBucketize")
      .input("float_values: num_features * float")
      .input("bucket_boundaries: num_features * float")
      .output("buckets: num_features * int32")
      .attr("num_features: int")
      .shape([](const Inference& op) {
        std::vector<Shape> shapes;
        for (const Shape& input : op.inputs()) shapes.push_back(input.with_rank(1));
        shapes.resize(op.node().output_count());
        return shapes;
      })
      .lower(lower_quantile_buckets)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
