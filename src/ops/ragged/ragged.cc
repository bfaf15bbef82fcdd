// Making ragged tensors, picking their rows, and converting them to dense, sparse and variant tensors.
#include <cmath>
#include <numeric>

#include "base/tensor_rows.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/math/elementwise.h"
#include "ops/queue/shared_objects.h"
#include "ops/ragged/splits.h"

namespace tensormill::ops {
namespace {

// Also what an element of a variant tensor holds.
struct Ragged final : Object {
  std::vector<Dims> splits;  // The outermost first.
  Tensor values;

  // From the first `rank` inputs of an op, and the one after them.
  static Ragged in(const KernelContext& op, int64_t rank) {
    Ragged ragged;
    ragged.values = op.inputs()[rank];
    for (int level = 0; level < rank; ++level) {
      const int64_t below = op.input(level + 1).dims()[0] - (level + 1 < rank ? 1 : 0);
      ragged.splits.push_back(checked_splits(op.input(level), below));
    }
    return ragged;
  }

  int64_t rows() const { return splits.empty() ? values.dims()[0] : std::ssize(splits.front()) - 1; }

  // The rows must be in range.
  Ragged taken(Dims chosen) const {
    Ragged result;
    for (const Dims& level : splits) {
      Dims& kept = result.splits.emplace_back(Dims{0});
      Dims below;
      for (const int64_t row : chosen) {
        for (int64_t i = level[row]; i < level[row + 1]; ++i) below.push_back(i);
        kept.push_back(std::ssize(below));
      }
      chosen = std::move(below);
    }
    result.values = take_rows(values, chosen);
    return result;
  }

  // Makes its first axis into axes of these extents, all but the first of them ragged in form.
  void unflatten(const Dims& dims) {
    for (auto end = dims.end() - 1; end > dims.begin(); --end) {
      Dims even = first_rows(element_count({dims.begin(), end}) + 1);
      for (int64_t& split : even) split *= *end;
      splits.insert(splits.begin(), std::move(even));
    }
  }

  std::vector<Tensor> outputs(const OpContext& op) const {
    if (std::ssize(splits) != op.node().output_count() - 1) {
      throw invalid_argument("The result has {} ragged axes, not {}", splits.size(), op.node().output_count() - 1);
    }
    std::vector<Tensor> tensors;
    for (const Dims& level : splits) tensors.push_back(Tensor::of_integers(op.attr<DType>("Tsplits"), level));
    tensors.push_back(values);
    return tensors;
  }
};

// Checks the inputs that Ragged::in takes, and gives the shape of the values.
Shape values_shape(const Inference& op, int64_t rank) {
  for (const Shape& splits : op.inputs().first(rank)) row_count(splits);
  return op.inputs()[rank].with_rank_at_least(1);
}

std::vector<Shape> output_shapes(const OpContext& op, const Shape& values) {
  std::vector shapes(op.node().output_count(), Shape{kUnknown});
  shapes.back() = values;
  return shapes;
}

// RaggedRange.

std::vector<Shape> range_shapes(const Inference& op) {
  Shape rows;
  for (const Shape& input : op.inputs()) {
    if (input.rank() > 0) rows = merge(rows, input.with_rank(1));
  }
  const bool are_scalars = std::ranges::all_of(op.inputs(), [](const Shape& input) { return input.rank() == 0; });
  return {splits_shape(are_scalars ? 1 : rows[0]), Shape{kUnknown}};
}

template <typename T>
int64_t range_length(T start, T limit, T delta) {
  if (delta == 0) throw invalid_argument("Requires delta != 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  long double length = 0;  // It holds the difference of any two int64s.
  if constexpr (std::is_integral_v<T>) {
    length = std::ceil((static_cast<long double>(limit) - start) / delta);
  } else {
    length = std::ceil((limit - start) / delta);
  }
  if (!(length <= INT32_MAX)) throw invalid_argument("The range from {} to {} by {} is too long", start, limit, delta);
  return static_cast<int64_t>(length);
}

template <typename T>
std::vector<Tensor> ragged_range(const KernelContext& op) {
  std::vector<Tensor> inputs;
  for (const Tensor& input : op.inputs()) inputs.push_back(converted(input, dtype_of<T>));
  const auto at = [&](int index, int64_t row) { return inputs[index].data<T>()[inputs[index].rank() == 0 ? 0 : row]; };
  const int64_t rows = op.output_shape(0)[0] - 1;
  Dims splits{0};
  for (int64_t row = 0; row < rows; ++row)
    splits.push_back(splits.back() + range_length(at(0, row), at(1, row), at(2, row)));
  const Tensor values(dtype_of<T>, {splits.back()});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      values.data<T>()[i] = i == splits[row] ? at(0, row) : values.data<T>()[i - 1] + at(2, row);
    }
  }
  return {Tensor::of_integers(op.attr<DType>("Tsplits"), splits), converted(values, op.attr<DType>("T"))};
}

// RaggedGather.

std::vector<Tensor> gather_rows(KernelContext& op) {
  const Ragged params = Ragged::in(op, op.input_count() - 2);
  const Tensor& indices = op.inputs().back();
  const Dims rows = indices.integers();
  for (const int64_t row : rows) {
    if (row < 0 || row >= params.rows()) throw invalid_argument("Index {} is not in [0, {})", row, params.rows());
  }
  Ragged result = params.taken(rows);
  if (indices.rank() > 0) {
    result.unflatten(indices.dims());
  } else if (!result.splits.empty()) {
    result.splits.erase(result.splits.begin());
  }
  return result.outputs(op);
}

// Doing the same to the numbers of the values' rows tells where each row of the gradient belongs.
Output row_numbers(Output values) {
  Graph& graph = values.graph();
  const Output zero = int_scalar(graph, 0);
  return apply("Range", {zero, apply("GatherV2", {shape_of(values), zero, zero}), int_scalar(graph, 1)});
}

std::vector<Output> repeated_with(const Backprop& op, const std::map<int, Output>& replacements, const char* dtype) {
  std::vector<Output> inputs;
  for (int i = 0; i < op.input_count(); ++i)
    inputs.push_back(replacements.contains(i) ? replacements.at(i) : op.input(i));
  Attrs attrs = op.node().attrs();
  attrs.erase(dtype);
  return apply_all(op.node().type(), std::move(inputs), std::move(attrs));
}

std::vector<Gradient> gather_gradient(Backprop& op) {
  const int place = op.input_count() - 2;
  const Output rows = repeated_with(op, {{place, row_numbers(op.input(place))}}, "Tvalues").back();
  std::vector<Gradient> gradients(op.input_count());
  gradients[place] = {op.grad(op.node().output_count() - 1), rows, shape_of(op.input(place))};
  return gradients;
}

// RaggedTensorToTensor. Its inputs are the shape, the values, the filler, and the partitions.

constexpr int kFirstPartition = 3;

int ragged_rank(const OpContext& op) {
  const auto& kinds = op.attr<std::vector<std::string>>("row_partition_types");
  const bool has_size = !kinds.empty() && kinds.front() == "FIRST_DIM_SIZE";
  const auto levels = std::span(kinds).subspan(has_size ? 1 : 0);
  const auto is_known = [](const std::string& kind) { return kind == "ROW_SPLITS" || kind == "VALUE_ROWIDS"; };
  if (std::ssize(kinds) != op.input_count() - kFirstPartition || levels.empty() || kinds.front() == "VALUE_ROWIDS" ||
      !std::ranges::all_of(levels, is_known)) {
    throw invalid_argument("The row_partition_types {} do not describe a ragged tensor",
                           to_string(op.node().attr("row_partition_types")));
  }
  return static_cast<int>(levels.size());
}

// An extent that is asked for as -1, like all of them if the shape is a scalar, is that of the longest row.
Shape dense_shape(const Inference& op) {
  const int rank = ragged_rank(op);
  const auto first = op.inputs().end() - rank;
  for (auto level = op.inputs().begin() + kFirstPartition; level != op.inputs().end(); ++level) {
    level->with_rank(level < first ? 0 : 1);
  }
  const Shape element = trailing(op.input(1).with_rank_at_least(1), 1);
  if (element.has_rank()) merge(broadcast(element, op.input(2)), element);
  Shape shape = joined({Shape::of_rank(rank + 1), element});
  const auto asked = op.input(0).rank() == 1 ? op.partial_integers(0) : std::nullopt;
  if (!asked) return shape;
  Dims dims;
  for (const std::optional<int64_t> extent : *asked) dims.push_back(std::max(extent.value_or(kUnknown), kUnknown));
  return merge(shape, dims).with_rank_at_least(rank + 1);
}

Dims splits_of_row_ids(const Tensor& tensor, int64_t rows) {
  const Dims ids = tensor.integers();
  if (rows < 0 || (!ids.empty() && (ids.front() < 0 || ids.back() >= rows)) || !std::ranges::is_sorted(ids)) {
    throw invalid_argument("The row ids {} must be sorted, and in [0, {})", to_string(tensor), rows);
  }
  Dims splits(add_extents(rows, 1));
  for (const int64_t id : ids) ++splits[id + 1];
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  return splits;
}

std::vector<Dims> partitions_as_splits(const KernelContext& op) {
  const auto& kinds = op.attr<std::vector<std::string>>("row_partition_types");
  std::vector<Dims> levels;
  int64_t rows = kinds.front() == "ROW_SPLITS" ? kUnknown : op.input(kFirstPartition).integers().front();
  for (size_t i = kinds.size() - ragged_rank(op); i < kinds.size(); ++i) {
    const Tensor& partition = op.inputs()[kFirstPartition + i];
    if (kinds[i] == "VALUE_ROWIDS") {
      levels.push_back(splits_of_row_ids(partition, rows));
    } else {
      merge(rows, row_count(partition.dims()));
      levels.push_back(checked_splits(partition, partition.integers().back()));
    }
    rows = levels.back().back();
  }
  if (rows != op.input(1).dims()[0])
    throw invalid_argument("The rows have {} values, not {}", rows, op.input(1).dims()[0]);
  return levels;
}

Tensor to_dense(KernelContext& op) {
  const std::vector<Dims> levels = partitions_as_splits(op);
  Dims dims = op.output_shape(0).dims();
  const int64_t rows = std::ssize(levels.front()) - 1;
  if (dims[0] == kUnknown) dims[0] = rows;
  for (size_t axis = 1; const Dims& splits : levels) {
    int64_t longest = 0;
    for (size_t row = 1; row < splits.size(); ++row) longest = std::max(longest, splits[row] - splits[row - 1]);
    if (dims[axis] == kUnknown) dims[axis] = longest;
    ++axis;
  }
  const Tensor result(op.input(1).dtype(), dims);
  if (result.size() == 0) return result;

  // For each place on the axes so far, the row that it shows.
  Dims sources = first_rows(std::min(rows, dims[0]));
  sources.resize(dims[0], kNoRow);
  for (size_t axis = 1; const Dims& splits : levels) {
    const int64_t width = dims[axis++];
    Dims finer(sources.size() * width, kNoRow);
    for (int64_t i = 0; i < std::ssize(sources); ++i) {
      if (sources[i] == kNoRow) continue;
      const auto first = finer.begin() + i * width;
      std::iota(first, first + std::min(width, splits[sources[i] + 1] - splits[sources[i]]), splits[sources[i]]);
    }
    sources = std::move(finer);
  }
  const Tensor& given = op.input(2);
  const std::vector<int64_t> spread = broadcast_positions(given.dims(), trailing(op.input(1).dims(), 1).dims());
  const Tensor filler = take_rows(given.reshaped({given.size()}), spread);
  for (int64_t i = 0, size = filler.size(); i < std::ssize(sources); ++i) {
    const bool is_filled = sources[i] == kNoRow;
    copy_elements(is_filled ? filler : op.input(1), is_filled ? 0 : sources[i] * size, result, i * size, size);
  }
  return result;
}

std::vector<Output> dense_gradient(Backprop& op) {
  Graph& graph = op.graph();
  const Output numbers = row_numbers(op.input(1));
  const Output outer = apply("Slice", {shape_of(op.output(), op.attr<DType>("Tshape")), int_vector(graph, {0}),
                                       int_vector(graph, {ragged_rank(op) + 1})});
  const Output rows = repeated_with(op, {{0, outer}, {1, numbers}, {2, int_scalar(graph, -1)}}, "T").front();
  const Output filled = apply("UnsortedSegmentSum", {op.grad(), -1 - rows, int_scalar(graph, 1)});
  return {{},
          apply("UnsortedSegmentSum", {op.grad(), rows, apply("Size", {numbers})}),
          sum_over_broadcast(filled, op.input(2))};
}

// RaggedTensorToSparse. The values' own axes count as ragged ones whose rows are all alike.

std::vector<Tensor> to_sparse(KernelContext& op) {
  Ragged ragged = Ragged::in(op, op.input_count() - 1);
  Ragged inner;
  inner.unflatten(ragged.values.dims());
  Dims shape{ragged.rows()};
  Dims coordinates = first_rows(ragged.rows());
  ragged.splits.insert(ragged.splits.end(), inner.splits.begin(), inner.splits.end());
  for (const Dims& splits : ragged.splits) {
    const int64_t depth = std::ssize(shape);
    int64_t& longest = shape.emplace_back(0);
    Dims finer;
    for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
      longest = std::max(longest, splits[row + 1] - splits[row]);
      for (int64_t column = 0; column < splits[row + 1] - splits[row]; ++column) {
        finer.insert(finer.end(), coordinates.begin() + row * depth, coordinates.begin() + (row + 1) * depth);
        finer.push_back(column);
      }
    }
    coordinates = std::move(finer);
  }
  std::copy(ragged.values.dims().begin() + 1, ragged.values.dims().end(), shape.begin() + op.input_count());
  const int64_t count = ragged.values.size();
  return {Tensor::of_integers(DType::kInt64, coordinates).reshaped({count, std::ssize(shape)}),
          ragged.values.reshaped({count}), Tensor::of_integers(DType::kInt64, shape)};
}

// Variants, which let lists and datasets carry ragged tensors.

Tensor to_variant(KernelContext& op) {
  Ragged whole = Ragged::in(op, op.input_count() - 1);
  if (!op.attr<bool>("batched_input")) {
    whole.values = whole.values.owned();
    return handle_tensor(std::make_shared<Ragged>(std::move(whole)), DType::kVariant);
  }
  const Tensor result(DType::kVariant, {whole.rows()});
  for (int64_t i = 0; i < whole.rows(); ++i) {
    const auto row = std::make_shared<Ragged>(whole.taken({i}));
    if (row->splits.empty()) {
      row->values = row->values.reshaped(trailing(row->values.dims(), 1).dims());
    } else {
      row->splits.erase(row->splits.begin());
    }
    result.data<Handle>()[i] = row;
  }
  return result;
}

std::vector<Tensor> from_variant(KernelContext& op) {
  const Tensor& encoded = op.input(0);
  const DType dtype = op.attr<DType>("Tvalues");
  const int64_t inner_rank = op.attr<int64_t>("output_ragged_rank") - encoded.rank();
  if (inner_rank < 0) throw invalid_argument("output_ragged_rank is too low for a variant of rank {}", encoded.rank());
  Ragged stacked;
  stacked.splits.assign(inner_rank + 1, Dims{0});
  std::vector<Tensor> values;
  Shape element;
  for (const Handle& handle : encoded.elements<Handle>()) {
    const auto* part = dynamic_cast<const Ragged*>(handle.get());
    if (part == nullptr || part->values.dtype() != dtype || std::ssize(part->splits) != inner_rank) {
      throw invalid_argument("The variant is not a tensor of {} with {} ragged axes", to_string(dtype), inner_rank);
    }
    if (encoded.rank() == 0) return part->outputs(op);
    element = merge(element, trailing(part->values.dims(), 1));
    values.push_back(part->values);
    stacked.splits[0].push_back(stacked.splits[0].back() + part->rows());
    for (int64_t level = 0; level < inner_rank; ++level) {
      Dims& splits = stacked.splits[level + 1];
      const int64_t before = splits.back();
      for (const int64_t split : std::span(part->splits[level]).subspan(1)) splits.push_back(before + split);
    }
  }
  const Shape whole = with_axis(values.empty() ? Shape::scalar() : element, 0, stacked.splits.back().back());
  stacked.values = join(dtype, whole.dims(), values);
  stacked.unflatten(encoded.dims());
  return stacked.outputs(op);
}

void define_ops(OpRegistry& registry) {
  const auto ragged_op = [&](const std::string& name) -> OpDef& {
    return registry.op(name).attr("Tsplits", kIndexTypes, DType::kInt64);
  };
  ragged_op("RaggedRange")
      .input("starts: T")
      .input("limits: T")
      .input("deltas: T")
      .output("rt_nested_splits: Tsplits")
      .output("rt_dense_values: T")
      .attr("T", kFloatTypes | kIndexTypes, DType::kInt32)
      .shape(range_shapes)
      .kernel([](KernelContext& op) {
        if (kIndexTypes.contains(op.attr<DType>("T"))) return ragged_range<int64_t>(op);
        return op.attr<DType>("T") == DType::kFloat64 ? ragged_range<double>(op) : ragged_range<float>(op);
      })
      .no_gradient();

  ragged_op("RaggedGather")
      .input("params_nested_splits: PARAMS_RAGGED_RANK * Tsplits")
      .input("params_dense_values: Tvalues")
      .input("indices: Tindices")
      .output("output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits")
      .output("output_dense_values: Tvalues")
      .attr("Tvalues", kAllTypes)
      .attr("Tindices", kIndexTypes)
      .attr("PARAMS_RAGGED_RANK: int")
      .attr("OUTPUT_RAGGED_RANK: int")
      .shape([](const Inference& op) {
        return output_shapes(op, with_axis(trailing(values_shape(op, op.input_count() - 2), 1), 0, kUnknown));
      })
      .kernel(gather_rows)
      .gradient(gather_gradient);

  registry.op("RaggedTensorToTensor")
      .known_input("shape: Tshape")
      .input("values: T")
      .input("default_value: T")
      .input("row_partition_tensors: num_row_partition_tensors * Tindex")
      .output("result: T")
      .attr("T", kAllTypes)
      .attr("Tindex", kIndexTypes)
      .attr("Tshape", kIndexTypes)
      .attr("num_row_partition_tensors: int")
      .attr("row_partition_types: list(string)")
      .shape(dense_shape)
      .kernel(to_dense)
      .gradient(dense_gradient);

  const auto conversion = [&](const std::string& name, const std::string& dtype) -> OpDef& {
    return ragged_op(name)
        .input("rt_nested_splits: RAGGED_RANK * Tsplits")
        .input("rt_dense_values: " + dtype)
        .attr("RAGGED_RANK: int")
        .attr(dtype, kAllTypes);
  };
  conversion("RaggedTensorToSparse", "T")
      .output("sparse_indices: int64")
      .output("sparse_values: T")
      .output("sparse_dense_shape: int64")
      .shape([](const Inference& op) {
        const Shape values = values_shape(op, op.input_count() - 1);
        const int64_t rank = add_extents(op.input_count() - 1, values.rank());
        return std::vector{Shape{values.size(), rank}, Shape{values.size()}, Shape{rank}};
      })
      .kernel(to_sparse)
      .gradient([](Backprop& op) {
        std::vector<Output> gradients(op.input_count());
        gradients.back() = reshape(op.grad(1), shape_of(op.input(op.input_count() - 1)));
        return gradients;
      });

  conversion("RaggedTensorToVariant", "Tvalues")
      .output("encoded_ragged: variant")
      .attr("batched_input: bool")
      .shape([](const Inference& op) {
        const bool is_batched = op.attr<bool>("batched_input");
        if (op.input_count() == 1) return is_batched ? Shape{op.input(0).with_rank_at_least(1)[0]} : Shape::scalar();
        values_shape(op, op.input_count() - 1);
        return is_batched ? Shape{row_count(op.input(0))} : Shape::scalar();
      })
      .kernel(to_variant);

  ragged_op("RaggedTensorFromVariant")
      .input("encoded_ragged: variant")
      .output("output_nested_splits: output_ragged_rank * Tsplits")
      .output("output_dense_values: Tvalues")
      .attr("input_ragged_rank: int")
      .attr("output_ragged_rank: int")
      .attr("Tvalues", kAllTypes)
      .shape([](const Inference& op) { return output_shapes(op, {}); })
      .kernel(from_variant);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
