// Ops that put elements in order, or search among ordered ones.
#include "ops/array/binary_search.h"
#include "ops/array/extents.h"
#include "ops/array/merge_sort.h"
#include "ops/array/ranking.h"
#include "ops/array/rows.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

std::vector<Tensor> top_k(KernelContext& op) {
  const Tensor& x = op.input(0);
  const DType index_dtype = op.node().output_dtype(1);
  const Tensor indices(DType::kInt32, op.output_shape(0).dims());
  if (indices.size() == 0) return {Tensor(x.dtype(), indices.dims()), Tensor(index_dtype, indices.dims())};
  const int64_t length = x.dims().back();
  const int64_t k = indices.dims().back();
  const Dims places = places_of_greatest(x, k);
  for (int64_t first = 0, i = 0; first < x.size(); first += length) {
    for (const int64_t end = i + k; i < end; ++i) indices.data<int32_t>()[i] = static_cast<int32_t>(places[i] - first);
  }
  return {take_rows(x.reshaped({x.size()}), places).reshaped(indices.dims()), converted(indices, index_dtype)};
}

Value as_rows(const Value& x) { return reshape(x, {x.size() / x.dim(-1), x.dim(-1)}); }

Value at_columns(const Value& rows, const Value& columns) {
  return read(rows, {columns.dims(), {rows.dim(1), 0}}, cast(columns, DType::kInt64));
}

std::vector<Value> lower_top_k(Lowering& op) {
  const Value& x = op.input(0);
  const Dims& dims = op.output_dims();
  const DType index_dtype = op.node().output_dtype(1);
  if (element_count(dims) == 0) return {full(x.builder(), x.dtype(), dims, 0), full(x.builder(), index_dtype, dims, 0)};
  const Value columns = columns_of_greatest(as_rows(x), dims.back());
  return {reshape(at_columns(as_rows(x), columns), dims), reshape(cast(columns, index_dtype), dims)};
}

std::vector<Shape> top_k_shapes(const Inference& op) {
  const Shape input = op.input(0).with_rank_at_least(1);
  const bool is_fixed = op.input_count() == 1;
  if (is_fixed && op.attr<int64_t>("k") < 0) throw invalid_argument("k must not be negative");
  const int64_t k = is_fixed ? op.attr<int64_t>("k") : scalar_extent(op, 1);
  if (!input.has_rank()) return {input, input};
  if (input[-1] != kUnknown && k > input[-1]) {
    throw invalid_argument("input must have at least k = {} columns, but has shape {}", k, to_string(input));
  }
  if (input[-1] > (op.node().output_dtype(1) == DType::kInt16 ? INT16_MAX : INT32_MAX))
    throw invalid_argument("{} columns are too many for the indices", input[-1]);
  const Shape result = with_axis(leading(input, input.rank() - 1), -1, k);
  return {result, result};
}

// Numbering the elements of the input, and choosing among the numbers in the same way, tells where each came from.
Output top_k_gradient(Backprop& op) {
  Graph& graph = op.graph();
  const auto scalar = [&](int64_t value) { return int_scalar(graph, value, DType::kInt64); };
  const Output shape = shape_of(op.input(0), DType::kInt64);
  const Output size = apply("Prod", {shape, scalar(0)});
  const Output numbers = reshape(apply("Range", {scalar(0), size, scalar(1)}), shape);
  const Output zero = int_vector(graph, {0, 0});
  const Output starts = apply("StridedSlice", {numbers, zero, int_vector(graph, {0, 1}), int_vector(graph, {1, 1})},
                              {{"ellipsis_mask", int64_t{1}}});
  return reshape(apply("UnsortedSegmentSum", {op.grad(), starts + cast(op.output(1), DType::kInt64), size}), shape);
}

// The element that would be at place n if its row were sorted.
Tensor nth_element(KernelContext& op) {
  const Tensor& x = op.input(0);
  if (x.size() == 0) return {x.dtype(), op.output_shape(0).dims()};
  const int64_t n = op.input(1).integers().front();
  const Dims places = places_at_rank(x, op.attr<bool>("reverse") ? n : x.dims().back() - 1 - n);
  return take_rows(x.reshaped({x.size()}), places).reshaped(op.output_shape(0).dims());
}

Value lower_nth_element(Lowering& op) {
  const Value& x = op.input(0);
  if (x.size() == 0) return full(x.builder(), x.dtype(), op.output_dims(), 0);
  const int64_t n = op.integers(1).front();
  const int64_t rank = op.attr<bool>("reverse") ? n : x.dim(-1) - 1 - n;
  const Value rows = as_rows(x);
  return reshape(at_columns(rows, slice(columns_of_greatest(rows, rank + 1), {0, rank}, {rows.dim(0), 1})),
                 op.output_dims());
}

Shape nth_element_shape(const Inference& op) {
  const Shape input = op.input(0).with_rank_at_least(1);
  const int64_t n = scalar_extent(op, 1);
  if (input[-1] != kUnknown && n >= input[-1]) {
    throw invalid_argument("input must have more than n = {} columns, but has shape {}", n, to_string(input));
  }
  if (input[-1] > INT32_MAX) throw invalid_argument("{} columns are too many", input[-1]);
  return input.has_rank() ? leading(input, input.rank() - 1) : input;
}

// Ties share the gradient equally.
Output nth_element_gradient(Backprop& op) {
  const Output last = int_scalar(op.graph(), -1);
  const Output is_chosen =
      cast(apply("Equal", {op.input(0), apply("ExpandDims", {op.output(), last})}), op.grad().dtype());
  return is_chosen * apply("ExpandDims", {op.grad() / apply("Sum", {is_chosen, last}), last});
}

void define_ops(OpRegistry& registry) {
  const auto top = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .output("values: T")
        .attr("sorted: bool", true)
        .attr("T", kRealTypes)
        .shape(top_k_shapes)
        .lower(lower_top_k)
        .kernel(top_k)
        .gradient(top_k_gradient);
  };
  const DTypeSet index_types = kIndexTypes | DTypeSet{DType::kInt16};
  top("TopK").output("indices: int32").attr("k: int");
  top("TopKV2")
      .known_input("k: Tk")
      .output("indices: index_type")
      .attr("Tk", index_types, DType::kInt32)
      .attr("index_type", index_types, DType::kInt32);

  registry.op("NthElement")
      .input("input: T")
      .known_input("n: int32")
      .output("values: T")
      .attr("reverse: bool", false)
      .attr("T", kRealTypes)
      .shape(nth_element_shape)
      .lower(lower_nth_element)
      .kernel(nth_element)
      .gradient(nth_element_gradient);

  for (const bool is_upper : {false, true}) {
    registry.op(is_upper ? "UpperBound" : "LowerBound")
        .input("sorted_inputs: T")
        .input("values: T")
        .output("output: out_type")
        .attr("T", kRealTypes | DTypeSet{DType::kString})
        .attr("out_type", kIndexTypes, DType::kInt32)
        .shape([](const Inference& op) { return merge(op.input(1), {op.input(0).with_rank(2)[0], kUnknown}); })
        .lower([is_upper](Lowering& op) {
          return cast(count_passed(op.input(0), op.input(1), is_upper), op.attr<DType>("out_type"));
        })
        .no_gradient();
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
