// Ops that send each row of their data to the row of the result that an index names.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/array/zeros.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// Rows with a negative id are dropped: they add zero to the first segment.
Value lower_segment_sum(Lowering& op) {
  const Value& data = op.input(0);
  const Value& ids = op.input(1);
  const int64_t count = op.output_dims()[0];
  Value base = zeros(op.builder(), data.dtype(), op.output_dims());
  if (count == 0) {
    check(ids < 0, "segment_ids holds {}, but there are no segments", {ids});
    return base;
  }
  Dims column = ids.dims();
  column.resize(data.rank(), 1);
  const Value rows = select(reshape(ids, column) >= 0, data, 0);
  const Value segments = checked_indices(maximum(ids, 0), count, "segment_ids");
  return scatter(Fn::kAdd, base, segments, rows);
}

// Dropped rows take their gradient from a row of zeros, put before the first segment.
Output segment_sum_gradient(Backprop& op) {
  Graph& graph = op.graph();
  const Output ids = op.input(1);
  const Output row_shape = apply("Slice", {shape_of(op.grad()), int_vector(graph, {1}), int_vector(graph, {-1})});
  const Output axis = int_scalar(graph, 0);
  const Output one_row = apply("ConcatV2", {int_vector(graph, {1}), row_shape, axis});
  const Output rows = apply("ConcatV2", {apply("Fill", {one_row, scalar_like(op.grad(), 0)}), op.grad(), axis});
  return apply("GatherV2", {rows, apply_binary("Maximum", ids + 1, 0), axis});
}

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

void define_ops(OpRegistry& registry) {
  registry.op("UnsortedSegmentSum")
      .input("data: T")
      .input("segment_ids: Tindices")
      .known_input("num_segments: Tnumsegments")
      .output("output: T")
      .attr("T", kNumberTypes)
      .attr("Tindices", kIndexTypes)
      .attr("Tnumsegments", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        return with_axis(after_prefix(op.input(0), op.input(1)), 0, scalar_extent(op, 2));
      })
      .lower(lower_segment_sum)
      .gradient(segment_sum_gradient);

  registry.op("DynamicStitch")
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

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
