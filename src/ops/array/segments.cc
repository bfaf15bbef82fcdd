// Ops that combine each row of their data into the row of the result that an id names.
#include <array>
#include <cfloat>

#include "graph/holding_kernels.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/math/elementwise.h"
#include "runtime/device_formula.h"

namespace tensormill::ops {
namespace {

// Unsorted ids, with the number of segments given. These are lowerings.

// What a segment without rows holds: the identity, but never an infinity.
Value empty_segment(ir::Builder& builder, Fn fn, DType dtype) {
  if (!kFloatTypes.contains(dtype) || fn == Fn::kAdd || fn == Fn::kMul)
    return constant(builder, identity_of(fn, dtype));
  const double largest = dtype == DType::kFloat16    ? 0x1.ffcp15
                         : dtype == DType::kBFloat16 ? 0x1.fep127
                         : dtype == DType::kFloat32  ? FLT_MAX
                                                     : DBL_MAX;
  return full(builder, dtype, {}, fn == Fn::kMin ? largest : -largest);
}

// Rows with a negative id are dropped: they bring the identity to the first segment.
Value lower_unsorted(Lowering& op, Fn fn) {
  const Value& data = op.input(0);
  const Value& ids = op.input(1);
  const int64_t count = op.output_dims()[0];
  const Value identity = empty_segment(op.builder(), fn, data.dtype());
  Value base = broadcast_to(identity, op.output_dims());
  if (count == 0) {
    check(ids < 0, "segment_ids holds {}, but there are no segments", {ids});
    return base;
  }
  Dims column = ids.dims();
  column.resize(data.rank(), 1);
  const Value rows = select(reshape(ids, column) >= 0, data, identity);
  const Value segments = checked_indices(maximum(ids, 0), count, "segment_ids");
  return scatter(fn, base, segments, rows);
}

// Sorted ids. The last of them decides the shape, so these are kernels. The sparse ones take rows by index as input 1.

bool is_sparse(const OpContext& op) { return op.node().type().starts_with("Sparse"); }

Shape sorted_shape(const Inference& op) {
  const Shape data = op.input(0).with_rank_at_least(1);
  merge(op.input(1).with_rank(1), is_sparse(op) ? op.input(2) : Shape{data[0]});
  return with_axis(trailing(data, 1), 0, op.input_count() == 4 ? scalar_extent(op, 3) : kUnknown);
}

// How many rows each of the segments has, in their dtype and shaped to broadcast against them.
Value segment_sizes(const Value& segments, const Value& ids) {
  Dims column(segments.rank(), 1);
  column[0] = segments.dim(0);
  const auto filled = [&](const Dims& dims, int number) { return full(ids.builder(), segments.dtype(), dims, number); };
  return reshape(scatter(Fn::kAdd, filled({column[0]}, 0), ids, filled({}, 1)), column);
}

Value averaged(Reduction reduction, const Value& totals, const Value& sizes) {
  return reduction == Reduction::kMean ? totals / sizes
                                       : (reduction == Reduction::kSqrtN ? totals / sqrt(sizes) : totals);
}

// What reduce_rows() does, for floats that are in a GPU's memory.
Tensor reduce_on_device(KernelContext& op, Reduction reduction, const Dims& rows, const Dims& ids, int64_t count) {
  const Tensor& data = op.input(0);
  const Dims dims = with_axis(trailing(data.dims(), 1), 0, count).dims();
  const Fn fn = reduction == Reduction::kProduct ? Fn::kMul
                : reduction == Reduction::kMin   ? Fn::kMin
                : reduction == Reduction::kMax   ? Fn::kMax
                                                 : Fn::kAdd;
  const std::array tensors{data, Tensor::of_integers(DType::kInt64, rows), Tensor::of_integers(DType::kInt64, ids)};
  return compute_on_device(op, op.node().type(), tensors, dims, data.dtype(), [&](std::span<const Value> inputs) {
    const Value terms = widen(is_sparse(op) ? gather(inputs[0], inputs[1], 0) : inputs[0]);
    const Value base = broadcast_to(constant(terms.builder(), identity_of(fn, terms.dtype())), dims);
    const Value totals = scatter(fn, base, inputs[2], terms);
    if (reduction == Reduction::kSum || reduction == Reduction::kProduct) return cast(totals, data.dtype());
    const Value sizes = segment_sizes(totals, inputs[2]);
    return cast(select(sizes > 0, averaged(reduction, totals, sizes), 0), data.dtype());
  });
}

Tensor reduce_sorted(KernelContext& op, Reduction reduction) {
  const Tensor& data = op.input(0);
  const Dims rows = is_sparse(op) ? op.input(1).integers() : first_rows(data.dims()[0]);
  const Dims ids = op.input(is_sparse(op) ? 2 : 1).integers();
  const int64_t limit = op.output_shape(0)[0] == kUnknown ? INT64_MAX : op.output_shape(0)[0];
  for (size_t i = 0; i < ids.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= data.dims()[0]) {
      throw invalid_argument("indices[{}] = {} is not in [0, {})", i, rows[i], data.dims()[0]);
    }
    if (ids[i] < 0 || ids[i] >= limit) throw invalid_argument("segment_ids[{}] = {} is out of range", i, ids[i]);
    if (i > 0 && ids[i] < ids[i - 1])
      throw invalid_argument("segment ids are not increasing: {} follows {}", ids[i], ids[i - 1]);
  }
  const int64_t used = ids.empty() ? 0 : ids.back() + 1;
  const int64_t count = limit == INT64_MAX ? used : limit;
  if (data.memory() != nullptr && kFloatTypes.contains(data.dtype()))
    return reduce_on_device(op, reduction, rows, ids, count);
  return reduce_rows(reduction, data.on_host(), rows, ids, count);
}

// Gradients, which do not care whether the ids are sorted.

Output row_count(Output x) {
  return apply("GatherV2", {shape_of(x), int_scalar(x.graph(), 0), int_scalar(x.graph(), 0)});
}

class Segments {
 public:
  explicit Segments(Backprop& op) : op_(op), ids_(op.input(is_sparse(op) ? 2 : 1)) {}

  // The gradient of each row that went into a segment.
  Output gradient(Reduction reduction) const {
    const Output grad = op_.grad();
    if (reduction == Reduction::kSum) return spread(grad);
    if (reduction == Reduction::kProduct) return product_gradient();
    if (reduction == Reduction::kMean) return spread(grad / sizes());
    if (reduction == Reduction::kSqrtN) return spread(grad / apply("Sqrt", {sizes()}));
    // Ties share the gradient equally.
    const Output is_chosen = cast(apply("Equal", {op_.input(0), spread(op_.output())}), grad.dtype());
    return is_chosen * spread(grad / apply_binary("Maximum", combine("UnsortedSegmentSum", is_chosen), 1));
  }

 private:
  Output combine(const char* name, Output rows) const { return apply(name, {rows, ids_, row_count(op_.grad())}); }

  // Each row's segment. Dropped rows take a row of zeros, put before the first segment.
  Output spread(Output segments) const {
    Graph& graph = op_.graph();
    const Output axis = int_scalar(graph, 0);
    if (!op_.node().type().starts_with("Unsorted")) return apply("GatherV2", {segments, ids_, axis});
    const Output row_shape = apply("Slice", {shape_of(segments), int_vector(graph, {1}), int_vector(graph, {-1})});
    const Output one_row = apply("ConcatV2", {int_vector(graph, {1}), row_shape, axis});
    const Output rows = apply("ConcatV2", {apply("Fill", {one_row, scalar_like(segments, 0)}), segments, axis});
    return apply("GatherV2", {rows, apply_binary("Maximum", ids_ + 1, 0), axis});
  }

  // How many rows each segment has, but at least one, shaped to broadcast against the segments.
  Output sizes() const {
    Graph& graph = op_.graph();
    const Output one = int_scalar(graph, 1);
    const Output counts =
        apply_binary("Maximum", combine("UnsortedSegmentSum", apply("Fill", {shape_of(ids_), one})), 1);
    const Output units = apply("Fill", {apply("Pack", {apply("Rank", {op_.grad()}) - 1}), one});
    return cast(reshape(counts, apply("ConcatV2", {shape_of(counts), units, int_scalar(graph, 0)})),
                op_.grad().dtype());
  }

  // The product of a row's fellows: that of the segment's non-zero factors over its own, unless a fellow is zero.
  Output product_gradient() const {
    const Output is_zero = apply_binary("Equal", op_.input(0), 0);
    const Output factors = where(is_zero, 1, op_.input(0));
    const Output zeros = cast(is_zero, DType::kInt32);
    const Output stands_alone = apply("Equal", {spread(combine("UnsortedSegmentSum", zeros)), zeros});
    return where(stands_alone, spread(op_.grad() * combine("UnsortedSegmentProd", factors)) / factors, 0);
  }

  Backprop& op_;
  Output ids_;
};

OpDef::GradientRule gradient_of(Reduction reduction) {
  return [reduction](Backprop& op) {
    if (kComplexTypes.contains(op.grad().dtype()) && reduction == Reduction::kProduct) {
      throw unimplemented("Products of complex segments have no gradient");
    }
    const Output rows = Segments(op).gradient(reduction);
    return is_sparse(op) ? apply("UnsortedSegmentSum", {rows, op.input(1), row_count(op.input(0))}) : rows;
  };
}

// The op that TensorFlow's own gradients of the sparse ops hold.
Value lower_sparse_gradient(Lowering& op, Reduction reduction) {
  const Value gradient = widen(op.input(0));
  const Value ids = checked_indices(op.input(2), gradient.dim(0), "segment_ids");
  const Value shares = averaged(reduction, gradient, segment_sizes(gradient, ids));
  const Value zeros = full(op.builder(), gradient.dtype(), op.output_dims(), 0);
  const Value rows = checked_indices(op.input(1), op.output_dims()[0]);
  return cast(scatter(Fn::kAdd, zeros, rows, gather(shares, ids, 0)), op.input(0).dtype());
}

void define_ops(OpRegistry& registry) {
  const auto unsorted = [&](const std::string& name, DTypeSet dtypes, Reduction reduction, Fn fn) {
    registry.op("UnsortedSegment" + name)
        .input("data: T")
        .input("segment_ids: Tindices")
        .known_input("num_segments: Tnumsegments")
        .output("output: T")
        .attr("T", dtypes)
        .attr("Tindices", kIndexTypes)
        .attr("Tnumsegments", kIndexTypes, DType::kInt32)
        .shape([](const Inference& op) {
          return with_axis(after_prefix(op.input(0), op.input(1)), 0, scalar_extent(op, 2));
        })
        .lower([fn](Lowering& op) { return lower_unsorted(op, fn); })
        .gradient(gradient_of(reduction));
  };
  unsorted("Sum", kNumberTypes, Reduction::kSum, Fn::kAdd);
  unsorted("Prod", kNumberTypes, Reduction::kProduct, Fn::kMul);
  unsorted("Min", kRealTypes, Reduction::kMin, Fn::kMin);
  unsorted("Max", kRealTypes, Reduction::kMax, Fn::kMax);

  const auto sorted = [&](const std::string& name, DTypeSet dtypes, Reduction reduction) -> OpDef& {
    return registry.op(name)
        .input("data: T")
        .output("output: T")
        .attr("T", dtypes)
        .shape(sorted_shape)
        .kernel([reduction](KernelContext& op) { return reduce_sorted(op, reduction); }, kHoldingKernel)
        .gradient(gradient_of(reduction));
  };
  const auto dense = [&](const std::string& name, DTypeSet dtypes, Reduction reduction) {
    sorted("Segment" + name, dtypes, reduction).input("segment_ids: Tindices").attr("Tindices", kIndexTypes);
  };
  dense("Sum", kNumberTypes, Reduction::kSum);
  dense("Mean", kNumberTypes, Reduction::kMean);
  dense("Prod", kNumberTypes, Reduction::kProduct);
  dense("Min", kRealTypes, Reduction::kMin);
  dense("Max", kRealTypes, Reduction::kMax);

  const auto sparse = [&](const std::string& name, DTypeSet dtypes, Reduction reduction) {
    for (const std::string suffix : {"", "WithNumSegments"}) {
      OpDef& op = sorted(fmt::format("SparseSegment{}{}", name, suffix), dtypes, reduction);
      op.input("indices: Tidx")
          .input("segment_ids: Tsegmentids")
          .attr("Tidx", kIndexTypes, DType::kInt32)
          .attr("Tsegmentids", kIndexTypes, DType::kInt32);
      if (!suffix.empty())
        op.known_input("num_segments: Tnumsegments").attr("Tnumsegments", kIndexTypes, DType::kInt32);
    }
    registry.op(fmt::format("SparseSegment{}Grad", name))
        .input("grad: T")
        .input("indices: Tidx")
        .input("segment_ids: Tsegmentids")
        .known_input("output_dim0: int32")
        .output("output: T")
        .attr("T", kFloatTypes)
        .attr("Tidx", kIndexTypes, DType::kInt32)
        .attr("Tsegmentids", kIndexTypes, DType::kInt32)
        .shape([](const Inference& op) {
          merge(op.input(1).with_rank(1), op.input(2));
          return with_axis(trailing(op.input(0).with_rank_at_least(1), 1), 0, scalar_extent(op, 3));
        })
        .lower([reduction](Lowering& op) { return lower_sparse_gradient(op, reduction); });
  };
  sparse("Sum", kRealTypes, Reduction::kSum);
  sparse("Mean", kFloatTypes, Reduction::kMean);
  sparse("SqrtN", kFloatTypes, Reduction::kSqrtN);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
