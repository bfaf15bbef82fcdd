// Ops that deal rows out to several arrays, and DynamicStitch, which collects them again.
#include <algorithm>
#include <numeric>

#include "base/tensor_rows.h"
#include "graph/holding_kernels.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/array/stages.h"
#include "ops/array/zeros.h"
#include "ops/family.h"
#include "runtime/device_formula.h"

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
    const Tensor indices = op.value(i);
    is_counted &= static_cast<bool>(indices);
    for (const int64_t index : indices.elements<const int32_t>()) {
      if (index < 0) throw invalid_argument("indices[{}] holds {}, which is negative", i, index);
      rows = std::max(rows, index + 1);
    }
  }
  return with_axis(row, 0, is_counted ? rows : kUnknown);
}

Value stitched(std::span<const Value> inputs, const Dims& dims) {
  const size_t count = inputs.size() / 2;
  Value merged = zeros(inputs.back().builder(), inputs.back().dtype(), dims);
  for (size_t i = 0; i < count; ++i) {
    merged = scatter(Fn::kCopy, merged, cast(inputs[i], DType::kInt64), inputs[count + i]);
  }
  return merged;
}

// A lowering is bound anew for each value of a known input, and these indices may change in every step.
Tensor stitch(KernelContext& op) {
  const int count = op.input_count() / 2;
  const Dims& dims = op.output_shape(0).dims();
  if (first_device_memory(op.inputs()) != nullptr) {
    return compute_on_device(op, "stitch", op.inputs(), dims, op.attr<DType>("T"),
                             [&](std::span<const Value> inputs) { return stitched(inputs, dims); });
  }
  Tensor merged(op.attr<DType>("T"), dims);
  if (merged.size() == 0) return merged;
  const int64_t width = merged.size() / dims[0];
  const size_t bytes = width * size_of(merged.dtype());
  const bool is_plain = kPlainTypes.contains(merged.dtype());
  std::vector<const char*> sources(is_plain ? dims[0] : 0);
  for (int i = 0; i < count; ++i) {
    const Tensor& data = op.input(count + i);
    for (int64_t row = 0; const int32_t index : op.input(i).elements<const int32_t>()) {
      if (is_plain) {
        sources[index] = data.data<char>() + bytes * row++;
      } else {
        copy_elements(data, width * row++, merged, width * index, width);
      }
    }
  }
  if (is_plain) collect_rows(sources, merged);
  return merged;
}

std::vector<Tensor> partition(KernelContext& op) {
  const std::span<const int32_t> ids = op.input(1).elements<const int32_t>();
  const int count = op.node().output_count();
  std::vector<int64_t> ends(count);
  const auto checked_end = [&](size_t row) {
    if (ids[row] < 0 || ids[row] >= count) {
      throw invalid_argument("partitions[{}] = {} is not in [0, {})", row, ids[row], count);
    }
    return &ends[ids[row]];
  };
  run_in_stages(0, ids.size(), checked_end, [](int64_t* end) { ++*end; });
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), int64_t{0});
  std::vector<int64_t> members(ids.size());
  int64_t next_row = 0;
  run_in_stages(
      0, ids.size(), [&](size_t row) { return &ends[ids[row]]; }, [](int64_t* end) { return (*end)++; },
      [&](int64_t place) { members[place] = next_row++; });

  const Shape row_shape = trailing(op.input(0).dims(), op.input(1).rank());
  const Tensor rows = op.input(0).reshaped(with_axis(row_shape, 0, std::ssize(ids)).dims());
  std::vector<Tensor> parts;
  parts.reserve(count);
  for (int64_t begin = 0; const int64_t end : ends) {
    parts.push_back(take_rows(rows, std::span(members).subspan(begin, end - begin)));
    begin = end;
  }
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
        .lower([](Lowering& op) { return stitched(op.inputs(), op.output_dims()); })
        .kernel(stitch, kHoldingKernel)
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
