// Ops that cut the spatial axes into blocks, and move the place within a block to the batch or the depth; and back.
#include "ops/array/extents.h"
#include "ops/array/zeros.h"
#include "ops/family.h"
#include "ops/other_op.h"

namespace tensormill::ops {
namespace {

int64_t divide_extent(int64_t extent, int64_t divisor, std::string_view what) {
  if (extent == kUnknown || divisor == kUnknown) return kUnknown;
  if (extent % divisor != 0) throw invalid_argument("The {}, {}, is not divisible by {}", what, extent, divisor);
  return extent / divisor;
}

Dims inverse(const Dims& permutation) {
  Dims result(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

// An array that is seen with the extents `split`, and then transposed.
struct Shuffle {
  Dims split;
  Dims permutation;

  Value forwards(const Value& x, const Dims& result) const {
    return reshape(transpose(reshape(x, split), permutation), result);
  }

  Value backwards(const Value& x, const Dims& result) const {
    Dims moved;
    for (const int64_t axis : permutation) moved.push_back(split[axis]);
    return Shuffle{moved, inverse(permutation)}.forwards(x, result);
  }
};

// Batches. Input 1 is the block's extents, and input 2 the border before and after each of its axes.

Shape batched_shape(const Inference& op, bool to_batch) {
  const int64_t axes = merge(op.input(2), {op.input(1).with_rank(1)[0], 2})[0];
  if (axes == kUnknown) return Shape::of_rank(op.input(0).rank());
  const Shape input = op.input(0).with_rank_at_least(Shape::of_rank(axes).rank() + 1);
  if (!input.has_rank()) return {};
  const Shape block = op.shape_value(1).with_rank(static_cast<int>(axes));
  const PartialIntegers border = op.partial_integers(2).value_or(PartialIntegers(2 * axes));
  Dims dims = input.dims();
  for (int64_t axis = 0; axis < axes; ++axis) {
    if (block[axis] == 0) throw invalid_argument("block_shape must be positive, but is {}", to_string(block));
    int64_t width = 0;
    for (const std::optional<int64_t> side : {border[2 * axis], border[2 * axis + 1]}) {
      if (side.value_or(0) < 0) throw invalid_argument("Paddings and crops must be non-negative, not {}", *side);
      width = add_extents(width, side.value_or(kUnknown));
    }
    int64_t& extent = dims[axis + 1];
    if (to_batch) {
      extent = divide_extent(add_extents(extent, width), block[axis], "padded extent");
    } else if (extent = multiply_extents(extent, block[axis]); extent == kUnknown || width == kUnknown) {
      extent = kUnknown;
    } else if ((extent -= width) < 0) {
      throw invalid_argument("The crops of axis {} are wider than the array", axis + 1);
    }
  }
  dims[0] = to_batch ? multiply_extents(dims[0], block.size()) : divide_extent(dims[0], block.size(), "batch size");
  return dims;
}

// How an array of the extents `space` is padded, and then shuffled into its batched form.
struct Batching {
  Dims before;
  Dims after;
  Dims padded;
  Shuffle shuffle;

  Batching(const Lowering& op, const Dims& space) : before(space.size()), after(space.size()), padded(space) {
    const Dims block = op.integers(1);
    const Dims border = op.integers(2);
    const int axes = static_cast<int>(block.size());
    shuffle.split = {space[0]};
    for (int i = 0; i < axes; ++i) {
      before[i + 1] = border[2 * i];
      after[i + 1] = border[2 * i + 1];
      padded[i + 1] += before[i + 1] + after[i + 1];
      shuffle.split.insert(shuffle.split.end(), {padded[i + 1] / block[i], block[i]});
      shuffle.permutation.push_back(2 * i + 2);
    }
    shuffle.split.push_back(trailing(space, axes + 1).size());
    shuffle.permutation.push_back(0);
    for (int i = 0; i <= axes; ++i) shuffle.permutation.push_back(2 * i + 1);
  }
};

Value lower_space_to_batch(Lowering& op) {
  const Value& x = op.input(0);
  const Batching batching(op, x.dims());
  const Value padded = pad(x, batching.before, batching.after, zeros(op.builder(), x.dtype(), {}));
  return batching.shuffle.forwards(padded, op.output_dims());
}

Value lower_batch_to_space(Lowering& op) {
  const Batching batching(op, op.output_dims());
  return slice(batching.shuffle.backwards(op.input(0), batching.padded), batching.before, op.output_dims());
}

// Depth.

bool is_depth_first(const OpContext& op) { return op.attr<std::string>("data_format") == "NCHW"; }

Shape deepened_shape(const Inference& op, bool to_depth) {
  const int64_t block = op.attr<int64_t>("block_size");
  if (block < 2) throw invalid_argument("block_size must be at least 2, but is {}", block);
  Dims dims = op.input(0).with_rank(4).dims();
  for (int axis = 1; axis < 4; ++axis) {
    const bool is_depth = axis == (is_depth_first(op) ? 1 : 3);
    const int64_t factor = is_depth ? multiply_extents(block, block) : block;
    dims[axis] = is_depth == to_depth ? multiply_extents(dims[axis], factor)
                                      : divide_extent(dims[axis], factor, is_depth ? "depth" : "height or width");
  }
  return dims;
}

Shuffle deepening(const Lowering& op, const Dims& space) {
  const int64_t block = op.attr<int64_t>("block_size");
  if (is_depth_first(op)) {
    return {{space[0], space[1], space[2] / block, block, space[3] / block, block}, {0, 3, 5, 1, 2, 4}};
  }
  return {{space[0], space[1] / block, block, space[2] / block, block, space[3]}, {0, 1, 3, 2, 4, 5}};
}

void define_ops(OpRegistry& registry) {
  const auto batch_op = [&](const char* name, const std::string& border, const char* transpose) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .known_input("block_shape: Tblock_shape")
        .known_input(border + ": T" + border)
        .output("output: T")
        .attr("T", kAllTypes)
        .attr("Tblock_shape", kIndexTypes, DType::kInt32)
        .attr("T" + border, kIndexTypes, DType::kInt32)
        .gradient([transpose](Backprop& op) { return apply(transpose, {op.grad(), op.input(1), op.input(2)}); });
  };
  batch_op("SpaceToBatchND", "paddings", "BatchToSpaceND")
      .shape([](const Inference& op) { return batched_shape(op, true); })
      .lower(lower_space_to_batch);
  batch_op("BatchToSpaceND", "crops", "SpaceToBatchND")
      .shape([](const Inference& op) { return batched_shape(op, false); })
      .lower(lower_batch_to_space);

  // The first versions, for square blocks of images.
  const auto square_op = [&](const std::string& name, const std::string& border, const std::string& type,
                             const char* transpose) {
    const auto block_of = [](const OpContext& op) {
      return Tensor::of_integers(DType::kInt64, Dims(2, op.attr<int64_t>("block_size")));
    };
    registry.op(name)
        .input("input: T")
        .known_input(border + ": " + type)
        .output("output: T")
        .attr("T", kAllTypes)
        .attr(type, kIndexTypes, DType::kInt32)
        .attr("block_size: int")
        .shape([=](const Inference& op) {
          const std::array shapes{op.input(0).with_rank(4), Shape{2}, op.input(1)};
          const auto value = [&](int index) { return index == 1 ? block_of(op) : op.value(1); };
          return batched_shape(Inference(op.node(), shapes, value), name == "SpaceToBatch");
        })
        .lower([=](Lowering& op) {
          return lower_as(name + "ND", op, {op.input(0), constant(op.builder(), block_of(op)), op.input(1)});
        })
        .gradient([=](Backprop& op) {
          return apply(transpose, {op.grad(), op.input(1)}, {{"block_size", op.node().attr("block_size")}});
        });
  };
  square_op("SpaceToBatch", "paddings", "Tpaddings", "BatchToSpace");
  square_op("BatchToSpace", "crops", "Tidx", "SpaceToBatch");

  const auto depth_op = [&](const char* name, const char* transpose) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .output("output: T")
        .attr("T", kAllTypes)
        .attr("block_size: int")
        .attr("data_format: {NHWC, NCHW}", "NHWC")
        .gradient([transpose](Backprop& op) {
          return apply(transpose, {op.grad()},
                       {{"block_size", op.node().attr("block_size")}, {"data_format", op.node().attr("data_format")}});
        });
  };
  depth_op("SpaceToDepth", "DepthToSpace")
      .shape([](const Inference& op) { return deepened_shape(op, true); })
      .lower([](Lowering& op) { return deepening(op, op.input(0).dims()).forwards(op.input(0), op.output_dims()); });
  depth_op("DepthToSpace", "SpaceToDepth")
      .shape([](const Inference& op) { return deepened_shape(op, false); })
      .lower([](Lowering& op) { return deepening(op, op.output_dims()).backwards(op.input(0), op.output_dims()); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
