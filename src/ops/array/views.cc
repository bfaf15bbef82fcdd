// Ops that read a whole array in another order, or several times over.
#include <algorithm>

#include "compiler/builder.h"
#include "ops/array/distinct.h"
#include "ops/array/extents.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

Shape transposed_shape(const Inference& op) {
  const int rank = common_rank(op.input(0), op.input(1));
  const std::optional<Dims> permutation = op.integers(1);
  if (!permutation) return Shape::of_rank(rank);
  Dims dims;
  for (const int64_t axis : *permutation) {
    if (axis < 0 || axis >= rank || std::ranges::count(*permutation, axis) > 1) {
      throw invalid_argument("{} is not a permutation of the {} axes", to_string(*permutation), rank);
    }
    dims.push_back(op.input(0)[axis]);
  }
  return dims;
}

Value lower_inverse(Lowering& op) {
  const Value& x = op.input(0);
  const Value elements = checked_indices(x, x.size(), "x");
  return cast(check_distinct(elements, x.size(), "{} is duplicated in the permutation"), x.dtype());
}

Shape broadcast_shape(const Inference& op) {
  const Shape& input = op.input(0);
  Shape target = op.shape_value(1);
  if (!input.has_rank() || !target.has_rank()) return target;
  Dims dims = target.dims();
  bool fits = input.rank() <= target.rank();
  for (int back = 1; fits && back <= input.rank(); ++back) {
    int64_t& extent = dims[dims.size() - back];
    if (input[-back] == 1 || input[-back] == kUnknown) continue;
    fits = extent == kUnknown || extent == input[-back];
    extent = input[-back];
  }
  if (!fits) throw invalid_argument("Unable to broadcast shape {} to shape {}", to_string(input), to_string(target));
  return dims;
}

Shape tiled_shape(const Inference& op) {
  const int rank = common_rank(op.input(0), op.input(1));
  if (rank == kUnknown) return {};
  Dims dims = op.shape_value(1).with_rank(rank).dims();
  for (int axis = 0; axis < rank; ++axis) dims[axis] = multiply_extents(dims[axis], op.input(0)[axis]);
  return dims;
}

// Tiling is broadcasting, once each axis has a new one before it.
Value lower_tile(Lowering& op) {
  const Value& x = op.input(0);
  if (element_count(op.output_dims()) == 0) return undefined(op.builder(), x.dtype(), op.output_dims());
  const Dims multiples = op.integers(1);
  const Dims strides = row_major_strides(x.dims());
  ir::Layout layout;
  for (int axis = 0; axis < x.rank(); ++axis) {
    layout.extents.insert(layout.extents.end(), {multiples[axis], x.dim(axis)});
    layout.strides.insert(layout.strides.end(), {0, strides[axis]});
  }
  return reshape(read(x, layout), op.output_dims());
}

Output tile_gradient(Backprop& op) {
  Graph& graph = op.graph();
  const Output multiples = op.input(1);
  const Output pairs = apply("Pack", {multiples, shape_of(op.input(0), multiples.dtype())}, {{"axis", int64_t{1}}});
  const Output split_shape = reshape(pairs, int_vector(graph, {-1}));
  const Output even_axes = apply("Range", {int_scalar(graph, 0), apply("Size", {split_shape}), int_scalar(graph, 2)});
  return apply("Sum", {reshape(op.grad(), split_shape), even_axes});
}

// -1 for each reversed axis, and 1 for the others.
Dims reversal_steps(int rank, const Dims& axes) {
  Dims steps(rank, 1);
  for (const int64_t axis : axes) {
    int64_t& step = steps[normalize_axis(axis, rank)];
    if (step == -1) throw invalid_argument("Axis {} is specified more than once", axis);
    step = -1;
  }
  return steps;
}

Value reversed(const Value& x, const Dims& steps) {
  if (x.size() == 0) return x;
  Dims begin;
  for (int axis = 0; axis < x.rank(); ++axis) begin.push_back(steps[axis] < 0 ? x.dim(axis) - 1 : 0);
  return slice(x, begin, x.dims(), steps);
}

Shape reversed_sequences_shape(const Inference& op) {
  const Shape& input = op.input(0);
  const int64_t batch = op.attr<int64_t>("batch_dim");
  const int64_t time = op.attr<int64_t>("seq_dim");
  if (batch == time || std::min(batch, time) < 0 || (input.has_rank() && std::max(batch, time) >= input.rank())) {
    throw invalid_argument("batch_dim {} and seq_dim {} must be two axes of shape {}", batch, time, to_string(input));
  }
  const int64_t count = merge(input[batch], op.input(1).with_rank(1)[0]);
  if (!input.has_rank()) return {};
  Dims dims = input.dims();
  dims[batch] = count;
  return dims;
}

Value lower_reverse_sequences(Lowering& op) {
  const Value& x = op.input(0);
  const auto time = static_cast<int>(op.attr<int64_t>("seq_dim"));
  const auto along = [&](const Value& vector, int64_t axis) {
    Dims dims(x.rank(), 1);
    dims[axis] = vector.size();
    return reshape(vector, dims);
  };
  const Value lengths = along(checked_indices(op.input(1), x.dim(time) + 1, "seq_lens"), op.attr<int64_t>("batch_dim"));
  const Value steps = along(iota(op.builder(), {x.dim(time)}, 0), time);
  ir::Layout layout = ir::Layout::dense(x.dims());
  const int64_t stride = std::exchange(layout.strides[time], 0);
  return read(x, layout, select(steps < lengths, lengths - 1 - steps, steps) * stride);
}

// Begins at `first` along the axis, and wraps round.
Value rotated(const Value& x, int axis, int64_t first) {
  const auto part = [&](int64_t begin, int64_t end) {
    Dims begins(x.rank());
    Dims extents = x.dims();
    begins[axis] = begin;
    extents[axis] = end - begin;
    return slice(x, begins, extents);
  };
  return first == 0 ? x : concat(std::array{part(first, x.dim(axis)), part(0, first)}, axis);
}

// The shifts are read as the step runs, since they are often random.
Value lower_roll(Lowering& op) {
  Value x = op.input(0);
  const Dims axes = op.integers(2);
  for (int i = 0; i < std::ssize(axes) && x.size() > 0; ++i) {
    const int axis = normalize_axis(axes[i], x.rank());
    const int64_t extent = x.dim(axis);
    const Value shift = cast(read(op.input(1), {.base = i}), DType::kInt64) % extent;
    if (op.builder().is_static(shift)) {
      x = rotated(x, axis, (extent - *op.builder().evaluate(shift).data<int64_t>()) % extent);
      continue;
    }
    x = gather(x, (iota(op.builder(), {extent}, 0) + (extent - shift)) % extent, axis);
  }
  return x;
}

void define_ops(OpRegistry& registry) {
  const auto transposition = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("x: T")
        .known_input("perm: Tperm")
        .output("y: T")
        .attr("T", kAllTypes)
        .attr("Tperm", kIndexTypes, DType::kInt32)
        .shape(transposed_shape)
        .gradient([name](Backprop& op) { return apply(name, {op.grad(), apply("InvertPermutation", {op.input(1)})}); });
  };
  transposition("Transpose")
      .lower([](Lowering& op) { return transpose(op.input(0), op.integers(1)); })
      .moves_elements();
  transposition("ConjugateTranspose").lower([](Lowering& op) {
    return conjugate(transpose(op.input(0), op.integers(1)));
  });

  registry.op("InvertPermutation")
      .input("x: T")
      .output("y: T")
      .attr("T", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) { return op.input(0).with_rank(1); })
      .lower(lower_inverse)
      .no_gradient();

  registry.op("BroadcastTo")
      .input("input: T")
      .known_input("shape: Tidx")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("Tidx", kIndexTypes, DType::kInt32)
      .shape(broadcast_shape)
      .lower([](Lowering& op) { return broadcast_to(op.input(0), op.output_dims()); })
      .moves_elements()
      .gradient([](Backprop& op) {
        const Output shape = shape_of(op.input(0), op.input(1).dtype());
        return reshape(apply("Sum", {op.grad(), apply("BroadcastGradientArgs", {shape, op.input(1)})}), shape);
      });

  registry.op("Tile")
      .input("input: T")
      .known_input("multiples: Tmultiples")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("Tmultiples", kIndexTypes, DType::kInt32)
      .shape(tiled_shape)
      .lower(lower_tile)
      .moves_elements()
      .gradient(tile_gradient);

  registry.op("ReverseV2")
      .input("tensor: T")
      .known_input("axis: Tidx")
      .output("output: T")
      .attr("Tidx", kIndexTypes, DType::kInt32)
      .attr("T", kAllTypes)
      .shape([](const Inference& op) {
        op.input(1).with_rank(1);
        const std::optional<Dims> axes = op.integers(1);
        if (axes && op.input(0).has_rank()) reversal_steps(op.input(0).rank(), *axes);
        return op.input(0);
      })
      .lower([](Lowering& op) { return reversed(op.input(0), reversal_steps(op.input(0).rank(), op.integers(1))); })
      .moves_elements()
      .gradient([](Backprop& op) { return apply("ReverseV2", {op.grad(), op.input(1)}); });

  registry.op("Reverse")
      .input("tensor: T")
      .known_input("dims: bool")
      .output("output: T")
      .attr("T", kAllTypes)
      .shape(
          [](const Inference& op) { return merge(op.input(0), Shape::of_rank(common_rank(op.input(0), op.input(1)))); })
      .lower([](Lowering& op) {
        Dims steps = op.integers(1);
        for (int64_t& step : steps) step = step != 0 ? -1 : 1;
        return reversed(op.input(0), steps);
      })
      .gradient([](Backprop& op) { return apply("Reverse", {op.grad(), op.input(1)}); });

  registry.op("ReverseSequence")
      .input("input: T")
      .input("seq_lengths: Tlen")
      .output("output: T")
      .attr("seq_dim: int")
      .attr("batch_dim: int", int64_t{0})
      .attr("T", kAllTypes)
      .attr("Tlen", kIndexTypes, DType::kInt64)
      .shape(reversed_sequences_shape)
      .lower(lower_reverse_sequences)
      .gradient([](Backprop& op) {
        const Attrs axes{{"seq_dim", op.node().attr("seq_dim")}, {"batch_dim", op.node().attr("batch_dim")}};
        return apply("ReverseSequence", {op.grad(), op.input(1)}, axes);
      });

  registry.op("Roll")
      .input("input: T")
      .input("shift: Tshift")
      .known_input("axis: Taxis")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("Tshift", kIndexTypes)
      .attr("Taxis", kIndexTypes)
      .shape([](const Inference& op) {
        if (merge(op.input(1), op.input(2)).rank() > 1) throw invalid_argument("shift must be a scalar or a vector");
        return op.input(0).with_rank_at_least(1);
      })
      .lower(lower_roll)
      .gradient([](Backprop& op) { return apply("Roll", {op.grad(), -op.input(1), op.input(2)}); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
