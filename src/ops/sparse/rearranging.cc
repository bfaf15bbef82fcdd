// Ops that move the entries of sparse tensors without changing their values.
#include <numeric>
#include "ops/array/extents.h"
#include "ops/sparse/entries.h"

namespace tensormill::ops {
namespace {

std::vector<Tensor> reorder(KernelContext& op) {
  const Dims order = sorted_order(op.input(0));
  return {take_rows(op.input(0), order), take_rows(op.input(1), order)};
}

std::vector<Output> reorder_gradient(Backprop& op) {
  const Output zero = int_scalar(op.graph(), 0);
  const Output numbers = apply("Range", {zero, apply("Size", {op.input(1)}), int_scalar(op.graph(), 1)});
  const Output order = apply_all("SparseReorder", {op.input(0), numbers, op.input(2)})[1];
  return {{}, apply("GatherV2", {op.grad(1), apply("InvertPermutation", {order}), zero})};
}

std::vector<Tensor> reshape_points(KernelContext& op) {
  const Dims old_shape = op.input(1).integers();
  const int64_t size = element_count(old_shape);
  Dims shape = op.input(2).integers();
  if (auto* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = size / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != size) {
    throw invalid_argument("Cannot reshape a tensor of shape {} to {}", to_string(old_shape), to_string(op.input(2)));
  }
  const Dims positions = positions_in(old_shape, op.input(0));
  const Dims strides = row_major_strides(shape);
  const Tensor points(DType::kInt64, {std::ssize(positions), std::ssize(shape)});
  auto* coordinate = points.data<int64_t>();
  for (int64_t rest : positions) {
    for (const int64_t stride : strides) {
      *coordinate++ = rest / stride;
      rest %= stride;
    }
  }
  return {points, Tensor::of_integers(DType::kInt64, shape)};
}

std::vector<Shape> concatenated_shapes(const Inference& op) {
  const int count = op.input_count() / 3;
  if (count == 0) throw invalid_argument("SparseConcat needs at least one tensor");
  SparseShape whole{.count = 0};
  for (int i = 0; i < count; ++i) {
    const SparseShape part = SparseShape::of(op, i, count);
    whole = {add_extents(whole.count, part.count), merge(whole.rank, part.rank)};
  }
  return whole.parts();
}

std::vector<Tensor> concatenate(KernelContext& op) {
  const int count = op.input_count() / 3;
  Dims shape = Sparse::of(op, 0, count).shape;
  const int axis = normalize_axis(op.attr<int64_t>("concat_dim"), static_cast<int>(shape.size()));
  shape[axis] = 0;
  std::vector<Sparse> parts;
  for (int i = 0; i < count; ++i) {
    Sparse& part = parts.emplace_back(Sparse::of(op, i, count));
    Dims expected = shape;
    expected[axis] = part.shape[axis];
    if (part.shape != expected) {
      throw invalid_argument("Input {} has shape {}, but {} is needed", i, to_string(part.shape), to_string(expected));
    }
    check_points(part.shape, part.indices);
    const int64_t start = std::exchange(shape[axis], add_extents(shape[axis], part.shape[axis]));
    part.indices = part.indices.clone();
    for (int64_t entry = 0; entry < part.count(); ++entry) part.coordinate(entry, axis) += start;
  }
  return all_entries(parts, op.attr<DType>("T"), shape).sorted().parts();
}

// The entries within a box, which is first cut down to fit the shape.
Sparse box_of(const Sparse& x, const Dims& start, Dims extents) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (start[axis] < 0 || extents[axis] < 0)
      throw invalid_argument("The start and size of a slice must not be negative");
    extents[axis] = std::clamp<int64_t>(x.shape[axis] - start[axis], 0, extents[axis]);
  }
  Dims inside;
  for (int64_t entry = 0; entry < x.count(); ++entry) {
    int axis = 0;
    while (axis < x.rank() && x[entry][axis] >= start[axis] && x[entry][axis] - start[axis] < extents[axis]) ++axis;
    if (axis == x.rank()) inside.push_back(entry);
  }
  Sparse box = x.take(inside);
  box.shape = std::move(extents);
  for (int64_t entry = 0; entry < box.count(); ++entry) {
    for (int axis = 0; axis < x.rank(); ++axis) box.coordinate(entry, axis) -= start[axis];
  }
  return box;
}

Tensor slice_gradient(KernelContext& op) {
  const Tensor points = op.input(1).clone();
  const Dims start = op.input(2).integers();
  for (int64_t i = 0; i < points.size(); ++i) points.data<uint64_t>()[i] -= start[i % start.size()];
  return look_up(op.input(3), op.input(0), points);
}

std::vector<Shape> split_shapes(const Inference& op) {
  op.input(0).with_rank(0);
  const int64_t count = op.attr<int64_t>("num_split");
  if (count < 1) throw invalid_argument("num_split must be at least 1, but is {}", count);
  std::vector<Shape> shapes;
  for (const Shape& shape : SparseShape{.rank = SparseShape::of(op, 1).rank}.parts()) {
    shapes.insert(shapes.end(), count, shape);
  }
  return shapes;
}

std::vector<Tensor> split(KernelContext& op) {
  const Sparse x = Sparse::of(op, 1);
  const int axis = normalize_axis(op.input(0).integers()[0], x.rank());
  const int64_t count = op.attr<int64_t>("num_split");
  if (count > x.shape[axis]) throw invalid_argument("Cannot split an extent of {} into {}", x.shape[axis], count);
  check_points(x.shape, x.indices);
  Dims start(x.rank());
  Dims extents = x.shape;
  std::vector<Tensor> results(3 * count);
  for (int64_t i = 0; i < count; ++i) {
    extents[axis] = x.shape[axis] / count + (i < x.shape[axis] % count ? 1 : 0);
    const std::vector<Tensor> parts = box_of(x, start, extents).parts();
    for (int part = 0; part < 3; ++part) results[part * count + i] = parts[part];
    start[axis] += extents[axis];
  }
  return results;
}

std::vector<Shape> filled_shapes(const Inference& op) {
  const auto [count, rank] = SparseShape::of(op);
  op.input(3).with_rank(0);
  return {{kUnknown, rank}, {kUnknown}, {op.shape_value(2).with_rank_at_least(1)[0]}, {count}};
}

// The entries are grouped by row, and keep their order within it.
std::vector<Tensor> fill_empty_rows(KernelContext& op) {
  const Sparse x = Sparse::of(op);
  const int64_t rows = x.shape[0];
  const Tensor is_empty = Tensor::filled(DType::kBool, {rows}, 1);
  const Tensor ends = Tensor::filled(DType::kInt64, {rows}, 0);
  const Points points(x.indices);
  bool is_complete = true;  // The rows come in order, and none is left out.
  int64_t previous = -1;
  for (int64_t entry = 0, count = x.count(); entry < count; ++entry) {
    const int64_t row = points[entry][0];
    if (row < 0 || row >= rows) throw invalid_argument("indices[{}, 0] = {} is not in [0, {})", entry, row, rows);
    is_complete &= row == previous || row == previous + 1;
    previous = row;
  }
  if (is_complete && previous == rows - 1) {
    const Tensor places(DType::kInt64, {x.count()});
    std::iota(places.data<int64_t>(), places.data<int64_t>() + x.count(), int64_t{0});
    return {x.indices, x.values, Tensor::filled(DType::kBool, {rows}, 0), places};
  }
  for (int64_t entry = 0; entry < x.count(); ++entry) {
    is_empty.data<bool>()[points[entry][0]] = false;
    ++ends.data<int64_t>()[points[entry][0]];
  }
  int64_t total = 0;
  for (int64_t& end : ends.elements<int64_t>()) total += std::max<int64_t>(std::exchange(end, total), 1);

  Dims sources(total, kNoRow);
  Dims places(x.count());
  for (int64_t entry = 0; entry < x.count(); ++entry) {
    places[entry] = ends.data<int64_t>()[points[entry][0]]++;
    sources[places[entry]] = entry;
  }
  const Sparse filled = x.take(sources);
  for (int64_t row = 0; row < rows; ++row) {
    if (!is_empty.data<bool>()[row]) continue;
    filled.coordinate(ends.data<int64_t>()[row], 0) = row;
    copy_elements(op.input(3), 0, filled.values, ends.data<int64_t>()[row], 1);
  }
  return {filled.indices, filled.values, is_empty, Tensor::of_integers(DType::kInt64, places)};
}

std::vector<Output> fill_gradient(Backprop& op) {
  const Output zero = int_scalar(op.graph(), 0);
  const Output values = apply("GatherV2", {op.grad(1), op.output(3), zero});
  const Output places = apply("ExpandDims", {op.output(3), int_scalar(op.graph(), 1)});
  const Output fillers = apply("TensorScatterUpdate", {op.grad(1), places, zeros_like(values)});
  return {{}, values, {}, apply("Sum", {fillers, zero})};
}

void define_cutting_ops(OpRegistry& registry) {
  sparse_output(sparse_input(registry.op("SparseSlice"), ""), "output_")
      .input("start: int64")
      .input("size: int64")
      .attr("T", kAllTypes)
      .shape([](const Inference& op) {
        return SparseShape{.rank = merge(merge(op.input(3), op.input(4)), {SparseShape::of(op).rank})[0]}.parts();
      })
      .kernel([](KernelContext& op) {
        return box_of(Sparse::of(op), op.input(3).integers(), op.input(4).integers()).parts();
      })
      .gradient([](Backprop& op) {
        return std::vector{Output(), apply("SparseSliceGrad", {op.grad(1), op.input(0), op.input(3), op.output(0)})};
      });

  registry.op("SparseSliceGrad")
      .input("backprop_val_grad: T")
      .input("input_indices: int64")
      .input("input_start: int64")
      .input("output_indices: int64")
      .output("val_grad: T")
      .attr("T", kNumberTypes)
      .shape([](const Inference& op) {
        const Shape box = merge(op.input(3), {op.input(0).with_rank(1)[0], op.input(2).with_rank(1)[0]});
        return Shape{merge(op.input(1), {kUnknown, box[1]})[0]};
      })
      .kernel(slice_gradient);

  sparse_input(registry.op("SparseSplit").input("split_dim: int64"), "")
      .output("output_indices: num_split * int64")
      .output("output_values: num_split * T")
      .output("output_shape: num_split * int64")
      .attr("num_split: int")
      .attr("T", kAllTypes)
      .shape(split_shapes)
      .kernel(split);
}

void define_ops(OpRegistry& registry) {
  sparse_input(registry.op("SparseReorder"), "input_")
      .output("output_indices: int64")
      .output("output_values: T")
      .attr("T", kAllTypes)
      .shape([](const Inference& op) {
        const auto [count, rank] = SparseShape::of(op);
        return std::vector<Shape>{{count, rank}, {count}};
      })
      .kernel(reorder)
      .gradient(reorder_gradient);

  registry.op("SparseReshape")
      .input("input_indices: int64")
      .input("input_shape: int64")
      .input("new_shape: int64")
      .output("output_indices: int64")
      .output("output_shape: int64")
      .shape([](const Inference& op) {
        const Shape points = merge(op.input(0), {kUnknown, op.input(1).with_rank(1)[0]});
        const int64_t rank = op.input(2).with_rank(1)[0];
        return std::vector<Shape>{{points[0], rank}, {rank}};
      })
      .kernel(reshape_points)
      .no_gradient();

  sparse_output(registry.op("SparseConcat"), "output_")
      .input("indices: N * int64")
      .input("values: N * T")
      .input("shapes: N * int64")
      .attr("concat_dim: int")
      .attr("N: int")
      .attr("T", kAllTypes)
      .shape(concatenated_shapes)
      .kernel(concatenate);

  registry.op("SparseFillEmptyRows")
      .input("indices: int64")
      .input("values: T")
      .known_input("dense_shape: int64")
      .input("default_value: T")
      .output("output_indices: int64")
      .output("output_values: T")
      .output("empty_row_indicator: bool")
      .output("reverse_index_map: int64")
      .attr("T", kAllTypes)
      .shape(filled_shapes)
      .kernel(fill_empty_rows)
      .gradient(fill_gradient);

  // What TensorFlow's own gradient of that op holds.
  registry.op("SparseFillEmptyRowsGrad")
      .input("reverse_index_map: int64")
      .input("grad_values: T")
      .output("d_values: T")
      .output("d_default_value: T")
      .attr("T", kNumberTypes)
      .shape([](const Inference& op) {
        op.input(1).with_rank(1);
        return std::vector{op.input(0).with_rank(1), Shape::scalar()};
      })
      .lower([](Lowering& op) {
        const Value& gradient = op.input(1);
        const Value places = checked_indices(op.input(0), gradient.size(), "reverse_index_map");
        const Value of_filler = scatter(Fn::kCopy, gradient, places, full(op.builder(), gradient.dtype(), {}, 0));
        return std::vector{gather(gradient, places, 0), sum(of_filler, {0})};
      });

  define_cutting_ops(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
