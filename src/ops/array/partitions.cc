// Ops that deal rows out to several arrays, and DynamicStitch, which collects them again.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/array/zeros.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Shape stitched_shape(const Inference& op) {
  const int count = op.input_count() / 2;
  if (count == 0) throw invalid_argument("DynamicStitch needs at least one tensor");
  Shape row;
  int64_t rows = 0;
  bool is_counted = true;
  for (int i = 0; i < count; ++i) {
    row = merge(row, after_prefix(op.input(count + i), op.input(i)));
    const std::optional<Dims> indices = op.integers(i);
    is_counted &= indices.has_value();
    for (const int64_t index : indices.value_or(Dims())) {
      if (index < 0) throw invalid_argument("indices[{}] holds {}, which is negative", i, index);
      rows = std::max(rows, index + 1);
    }
  }
  return with_axis(row, 0, is_counted ? rows : kUnknown);
}

Value lower_stitch(Lowering& op) {
  const int count = op.input_count() / 2;
  Value merged = zeros(op.builder(), op.attr<DType>("T"), op.output_dims());
  for (int i = 0; i < count; ++i) {
    merged = scatter(Fn::kCopy, merged, cast(op.input(i), DType::kInt64), op.input(count + i));
  }
  return merged;
}

std::vector<Tensor> partition(KernelContext& op) {
  const std::span<const int32_t> ids = op.input(1).elements<const int32_t>();
  std::vector<Dims> members(op.node().output_count());
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    if (ids[row] < 0 || ids[row] >= std::ssize(members)) {
      throw invalid_argument("partitions[{}] = {} is not in [0, {})", row, ids[row], members.size());
    }
    members[ids[row]].push_back(row);
  }
  const Shape row_shape = trailing(op.input(0).dims(), op.input(1).rank());
  const Tensor rows = op.input(0).reshaped(with_axis(row_shape, 0, std::ssize(ids)).dims());
  std::vector<Tensor> parts;
  parts.reserve(members.size());
  for (const Dims& part : members) parts.push_back(take_rows(rows, part));
  return parts;
}

// Partitioning the numbers of the rows in the same way tells where each row of the gradients belongs.
Output partition_gradient(Backprop& op) {
  const Output zero = int_scalar(op.graph(), 0);
  const Output ids = op.input(1);
  const Output count = apply("Size", {ids});
  const Output numbers = reshape(apply("Range", {zero, count, int_scalar(op.graph(), 1)}), shape_of(ids));
  std::vector<Output> rows =
      apply_all("DynamicPartition", {numbers, ids}, {{"num_partitions", op.node().attr("num_partitions")}});
  std::vector<Output> gradients(rows.size());
  for (int i = 0; i < std::ssize(gradients); ++i) gradients[i] = op.grad(i);
  const auto concatenated = [&](std::vector<Output> parts) {
    parts.push_back(zero);
    return parts.size() == 2 ? parts[0] : tensormill::apply("ConcatV2", std::move(parts));
  };
  const Output whole = apply("UnsortedSegmentSum", {concatenated(gradients), concatenated(rows), count});
  return reshape(whole, shape_of(op.input(0)));
}

void define_ops(OpRegistry& registry) {
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"}) {
    registry.op(name)
        .known_input("indices: N * int32")
        .input("data: N * T")
        .output("merged: T")
        .attr("N: int")
        .attr("T", kAllTypes)
        .shape(stitched_shape)
        .lower(lower_stitch)
        .moves_elements()
        .gradient([](Backprop& op) {
          const int count = op.input_count() / 2;
          std::vector<Output> gradients(op.input_count());
          for (int i = 0; i < count; ++i) {
            gradients[count + i] = apply("GatherV2", {op.grad(), op.input(i), int_scalar(op.graph(), 0)});
          }
          return gradients;
        });
  }

  registry.op("DynamicPartition")
      .input("data: T")
      .input("partitions: int32")
      .output("outputs: num_partitions * T")
      .attr("num_partitions: int")
      .attr("T", kAllTypes)
      .shape([](const Inference& op) {
        const int64_t count = op.attr<int64_t>("num_partitions");
        if (count < 1) throw invalid_argument("num_partitions must be at least 1, but is {}", count);
        return std::vector(count, with_axis(after_prefix(op.input(0), op.input(1)), 0, kUnknown));
      })
      .kernel(partition)
      .gradient(partition_gradient);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
