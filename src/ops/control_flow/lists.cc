// Lists of tensors, for TensorArray and for what a loop keeps for its gradient. The gradient of a list is a list.
#include "base/tensor_rows.h"
#include "graph/gradient_sums.h"
#include "graph/holding_kernels.h"
#include "graph/tensor_lists.h"
#include "ops/control_flow/tensor_list.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// Element shapes, as graph/tensor_lists.h describes them.

Shape element_shape_in(const Tensor& extents) {
  if (extents.rank() == 0 && extents.integers().front() == kUnknown) return {};
  if (extents.rank() != 1)
    throw invalid_argument("An element shape must be a vector or -1, not {}", to_string(extents));
  return extents.integers();
}

Shape element_shape_at(const Inference& op, int index) {
  const auto extents = op.input(index).rank() == 1 ? op.partial_integers(index) : std::nullopt;
  if (!extents) return {};
  Dims dims;
  for (const std::optional<int64_t>& extent : *extents) dims.push_back(extent.value_or(kUnknown));
  return dims;
}

Shape stacked_shape(int64_t count, const Shape& element) {
  if (!element.has_rank()) return {};
  Dims dims = element.dims();
  dims.insert(dims.begin(), count);
  return dims;
}

std::vector<Shape> concatenated_shapes(const Shape& element) {
  const Shape part = element.with_rank_at_least(1);
  const Shape row = part.has_rank() ? Shape(Dims(part.dims().begin() + 1, part.dims().end())) : part;
  return {stacked_shape(kUnknown, row), Shape{kUnknown}};
}

// For an op that scatters the rows at this place to the indices at the next.
template <int rows>
Shape list_from_rows(const Inference& op) {
  merge(op.input(rows).with_rank_at_least(1)[0], op.input(rows + 1).with_rank(1)[0]);
  return Shape::scalar();
}

// A shape rule for an op that gives one list, and whose inputs at these places are scalars.
template <int... places>
Shape list_from_scalars(const Inference& op) {
  (op.input(places).with_rank(0), ...);
  return Shape::scalar();
}

// For kernels.

DType element_dtype(const OpContext& op) { return op.attr<DType>("element_dtype"); }
const TensorList& list_input(const KernelContext& op) { return TensorList::in(op.input(0), element_dtype(op)); }
int64_t integer(const Tensor& scalar) { return scalar.integers().front(); }

Tensor list_of(const KernelContext& op, const Tensor& element_shape, const std::vector<Tensor>& elements) {
  TensorList list(element_dtype(op), element_shape_in(element_shape), {});
  for (const Tensor& element : elements) list = list.pushed(element);
  return list.handle();
}

Tensor split(KernelContext& op) { return list_of(op, op.input(1), split_rows(op.input(0), op.input(2).integers())); }

TensorList list_at(const KernelContext& op, int input, int64_t i) {
  return TensorList::in(copy_rows(op.input(input).reshaped({op.input(input).size()}), i, 1), element_dtype(op));
}

Tensor map_lists(const KernelContext& op, const std::function<TensorList(const TensorList&, int64_t)>& change) {
  const Tensor lists(DType::kVariant, op.input(0).dims());
  for (int64_t i = 0; i < lists.size(); ++i) copy_elements(change(list_at(op, 0, i), i).handle(), 0, lists, i, 1);
  return lists;
}

Results<Tensor> concatenate(const KernelContext& op, const Shape& element_shape, const Dims& known_lengths) {
  const auto [whole, lengths] = list_input(op).concatenate(element_shape, known_lengths);
  return std::vector{whole, Tensor::of_integers(DType::kInt64, lengths)};
}

// For gradients.

Attrs typed(const OpContext& op) { return {{"element_dtype", element_dtype(op)}}; }
Output length_of(Output list) { return apply("TensorListLength", {list}); }
Output any_shape(const Backprop& op) { return element_shape(op.graph(), {}); }

Output row_shape_of(Output x) {
  return apply("Slice", {shape_of(x), int_vector(x.graph(), {1}), int_vector(x.graph(), {-1})});
}

Output gather_gradient(Backprop& op) {
  const Output list = op.input(0);
  const Output indices = op.input(1);
  // An index may come twice, and then each write must carry the total.
  const Output totals = apply("UnsortedSegmentSum", {op.grad(), indices, length_of(list)});
  const Output rows = apply("GatherV2", {totals, indices, int_scalar(op.graph(), 0)});
  return apply("TensorListScatterIntoExistingList", {zero_gradient(list), rows, indices});
}

Output scattered_rows_gradient(Backprop& op, Output rows, Output indices) {
  // Of the rows that have one index, only the last is in the list.
  const Output places =
      apply("Range", {int_scalar(op.graph(), 0), apply("Size", {indices}), int_scalar(op.graph(), 1)});
  const Attrs of_integers{{"element_dtype", DType::kInt32}};
  const Output scalars = element_shape(op.graph(), Shape::scalar());
  const Output blank = apply("TensorListReserve", {scalars, length_of(op.grad())}, of_integers);
  const Output winners = apply("TensorListScatterIntoExistingList", {blank, places, indices});
  const Output is_last = apply("Equal", {places, apply("TensorListGather", {winners, indices, scalars}, of_integers)});
  const Output gathered = apply("TensorListGather", {op.grad(), indices, row_shape_of(rows)}, typed(op));
  return apply("Select", {is_last, gathered, zero_gradient(rows)});
}

// The gradient for a list that an op may have made longer.
Output cut_to_input(Backprop& op, Output gradient) {
  return apply("TensorListResize", {gradient, length_of(op.input(0))});
}

Output concat_gradient(Backprop& op) { return apply("TensorListSplit", {op.grad(), any_shape(op), op.output(1)}); }

OpDef& list_op(OpRegistry& registry, const std::string& name) {
  return registry.op(name).attr("element_dtype", kAllTypes);
}

void define_sources(OpRegistry& registry) {
  list_op(registry, "EmptyTensorList")
      .input("element_shape: shape_type")
      .input("max_num_elements: int32")
      .output("handle: variant")
      .attr("shape_type", kIndexTypes)
      .shape(list_from_scalars<1>)
      .kernel([](KernelContext& op) {
        return TensorList(element_dtype(op), element_shape_in(op.input(0)), {}, integer(op.input(1))).handle();
      })
      .no_gradient();

  list_op(registry, "TensorListReserve")
      .input("element_shape: shape_type")
      .input("num_elements: int32")
      .output("handle: variant")
      .attr("shape_type", kIndexTypes)
      .shape(list_from_scalars<1>)
      .kernel([](KernelContext& op) {
        return TensorList(element_dtype(op), element_shape_in(op.input(0)), {}).resized(integer(op.input(1))).handle();
      })
      .no_gradient();

  list_op(registry, "TensorListFromTensor")
      .input("tensor: element_dtype")
      .input("element_shape: shape_type")
      .output("output_handle: variant")
      .attr("shape_type", kIndexTypes)
      .shape([](const Inference& op) {
        op.input(0).with_rank_at_least(1);
        return Shape::scalar();
      })
      .kernel([](KernelContext& op) { return list_of(op, op.input(1), unstack(op.input(0))); }, kHoldingKernel)
      .gradient(
          [](Backprop& op) { return apply("TensorListStack", {op.grad(), row_shape_of(op.input(0))}, typed(op)); });

  const auto scatter_op = [&](const std::string& name) -> OpDef& {
    return list_op(registry, name)
        .input("tensor: element_dtype")
        .input("indices: int32")
        .input("element_shape: shape_type")
        .output("output_handle: variant")
        .attr("shape_type", kIndexTypes)
        .shape([](const Inference& op) {
          if (op.input_count() > 3) op.input(3).with_rank(0);
          return list_from_rows<0>(op);
        })
        .kernel(
            [](KernelContext& op) {
              const int64_t size = op.input_count() > 3 ? integer(op.input(3)) : kUnknown;
              const TensorList list = TensorList(element_dtype(op), element_shape_in(op.input(2)), {})
                                          .resized(size == kUnknown ? 0 : size)
                                          .scattered(op.input(1).integers(), unstack(op.input(0)));
              if (size != kUnknown && list.size() > size) {
                throw invalid_argument("Index {} is outside a list of {} elements", list.size() - 1, size);
              }
              return list.handle();
            },
            kHoldingKernel)
        .gradient([](Backprop& op) { return scattered_rows_gradient(op, op.input(0), op.input(1)); });
  };
  scatter_op("TensorListScatter");
  scatter_op("TensorListScatterV2").input("num_elements: int32");

  list_op(registry, "TensorListSplit")
      .input("tensor: element_dtype")
      .input("element_shape: shape_type")
      .input("lengths: int64")
      .output("output_handle: variant")
      .attr("shape_type", kIndexTypes)
      .shape([](const Inference& op) {
        op.input(0).with_rank_at_least(1);
        op.input(2).with_rank(1);
        return Shape::scalar();
      })
      .kernel(split, kHoldingKernel)
      .gradient([](Backprop& op) {
        return apply("TensorListConcatV2", {op.grad(), shape_of(op.input(0)), op.input(2)}, typed(op));
      });
}

void define_edits(OpRegistry& registry) {
  list_op(registry, "TensorListPushBack")
      .input("input_handle: variant")
      .input("tensor: element_dtype")
      .output("output_handle: variant")
      .shape(list_from_scalars<0>)
      .kernel([](KernelContext& op) { return list_input(op).pushed(op.input(1)).handle(); }, kHoldingKernel)
      .gradient([](Backprop& op) {
        const auto [rest, element] = pop(op.grad(), element_dtype(op), shape_of(op.input(1)));
        return std::vector{rest, element};
      });

  list_op(registry, "TensorListPopBack")
      .input("input_handle: variant")
      .known_input("element_shape: int32")
      .output("output_handle: variant")
      .output("tensor: element_dtype")
      .shape([](const Inference& op) { return std::vector{list_from_scalars<0>(op), element_shape_at(op, 1)}; })
      .kernel(
          [](KernelContext& op) {
            const TensorList& list = list_input(op);
            const TensorList rest = list.popped();
            Results<Tensor> results = rest.handle();
            results.push_back(list.get(rest.size(), element_shape_in(op.input(1))));
            return results;
          },
          kHoldingKernel)
      .gradient([](Backprop& op) { return push(op.grad(0), op.grad(1)); });

  list_op(registry, "TensorListSetItem")
      .input("input_handle: variant")
      .input("index: int32")
      .input("item: element_dtype")
      .output("output_handle: variant")
      .attr("resize_if_index_out_of_bounds: bool", false)
      .shape(list_from_scalars<0, 1>)
      .kernel(
          [](KernelContext& op) {
            const int64_t index = integer(op.input(1));
            return (op.attr<bool>("resize_if_index_out_of_bounds") ? list_input(op).scattered({index}, {op.input(2)})
                                                                   : list_input(op).replaced(index, op.input(2)))
                .handle();
          },
          kHoldingKernel)
      .gradient([](Backprop& op) {
        const Output index = op.input(1);
        const Output item = apply("TensorListGetItem", {op.grad(), index, shape_of(op.input(2))}, typed(op));
        const Output rest = apply("TensorListSetItem", {op.grad(), index, zero_gradient(op.input(2))});
        return std::vector{op.attr<bool>("resize_if_index_out_of_bounds") ? cut_to_input(op, rest) : rest, {}, item};
      });

  list_op(registry, "TensorListScatterIntoExistingList")
      .input("input_handle: variant")
      .input("tensor: element_dtype")
      .input("indices: int32")
      .output("output_handle: variant")
      .shape(list_from_rows<1>)
      .kernel(
          [](KernelContext& op) {
            return list_input(op).scattered(op.input(2).integers(), unstack(op.input(1))).handle();
          },
          kHoldingKernel)
      .gradient([](Backprop& op) {
        const Output rest = apply(op.node().type(), {op.grad(), zero_gradient(op.input(1)), op.input(2)});
        return std::vector{cut_to_input(op, rest), scattered_rows_gradient(op, op.input(1), op.input(2))};
      });

  registry.op("TensorListResize")
      .input("input_handle: variant")
      .input("size: int32")
      .output("output_handle: variant")
      .shape(list_from_scalars<0, 1>)
      .kernel([](KernelContext& op) { return TensorList::in(op.input(0)).resized(integer(op.input(1))).handle(); })
      .gradient([](Backprop& op) { return cut_to_input(op, op.grad()); });
}

void define_reads(OpRegistry& registry) {
  registry.op("TensorListLength")
      .input("input_handle: variant")
      .output("length: int32")
      .shape(scalar_shape)
      .kernel(
          [](KernelContext& op) { return Tensor::scalar(static_cast<int32_t>(TensorList::in(op.input(0)).size())); })
      .no_gradient();

  registry.op("TensorListElementShape")
      .input("input_handle: variant")
      .output("element_shape: shape_type")
      .attr("shape_type", kIndexTypes)
      .kernel([](KernelContext& op) {
        const Shape& shape = TensorList::in(op.input(0)).element_shape();
        const auto dtype = op.attr<DType>("shape_type");
        return shape.has_rank() ? Tensor::of_integers(dtype, shape.dims()) : Tensor::filled(dtype, {}, kUnknown);
      })
      .no_gradient();

  list_op(registry, "TensorListGetItem")
      .input("input_handle: variant")
      .input("index: int32")
      .known_input("element_shape: Tshape")
      .output("item: element_dtype")
      .attr("Tshape", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        op.input(1).with_rank(0);
        return element_shape_at(op, 2);
      })
      .kernel([](KernelContext& op) { return list_input(op).get(integer(op.input(1)), element_shape_in(op.input(2))); },
              kHoldingKernel)
      .gradient([](Backprop& op) {
        return apply("TensorListSetItem", {zero_gradient(op.input(0)), op.input(1), op.grad()});
      });

  list_op(registry, "TensorListGather")
      .input("input_handle: variant")
      .input("indices: int32")
      .known_input("element_shape: int32")
      .output("values: element_dtype")
      .shape([](const Inference& op) { return stacked_shape(op.input(1).with_rank(1)[0], element_shape_at(op, 2)); })
      .kernel(
          [](KernelContext& op) {
            return list_input(op).gather(op.input(1).integers(), element_shape_in(op.input(2)));
          },
          kHoldingKernel)
      .gradient(gather_gradient);

  list_op(registry, "TensorListStack")
      .input("input_handle: variant")
      .known_input("element_shape: int32")
      .output("tensor: element_dtype")
      .attr("num_elements: int", kUnknown)
      .shape(
          [](const Inference& op) { return stacked_shape(op.attr<int64_t>("num_elements"), element_shape_at(op, 1)); })
      .kernel(
          [](KernelContext& op) {
            const TensorList& list = list_input(op);
            if (const int64_t count = op.attr<int64_t>("num_elements"); count != kUnknown && count != list.size()) {
              throw invalid_argument("Expected a list of {} elements, but it has {}", count, list.size());
            }
            return list.stack(element_shape_in(op.input(1)));
          },
          kHoldingKernel)
      .gradient([](Backprop& op) { return apply("TensorListFromTensor", {op.grad(), any_shape(op)}); });

  list_op(registry, "TensorListConcatV2")
      .input("input_handle: variant")
      .known_input("element_shape: shape_type")
      .input("leading_dims: int64")
      .output("tensor: element_dtype")
      .output("lengths: int64")
      .attr("shape_type", kIndexTypes)
      .shape([](const Inference& op) { return concatenated_shapes(element_shape_at(op, 1)); })
      .kernel([](KernelContext& op) { return concatenate(op, element_shape_in(op.input(1)), op.input(2).integers()); },
              kHoldingKernel)
      .gradient(concat_gradient);

  list_op(registry, "TensorListConcat")
      .input("input_handle: variant")
      .output("tensor: element_dtype")
      .output("lengths: int64")
      .attr("element_shape: shape", Shape())
      .shape([](const Inference& op) { return concatenated_shapes(op.attr<Shape>("element_shape")); })
      .kernel([](KernelContext& op) { return concatenate(op, op.attr<Shape>("element_shape"), {}); }, kHoldingKernel)
      .gradient(concat_gradient);
}

// These take a tensor of lists, and work on each.
void define_batches(OpRegistry& registry) {
  list_op(registry, "TensorListPushBackBatch")
      .input("input_handles: variant")
      .input("tensor: element_dtype")
      .output("output_handles: variant")
      .shape([](const Inference& op) {
        return Shape{merge(op.input(0).with_rank(1)[0], op.input(1).with_rank_at_least(1)[0])};
      })
      .kernel(
          [](KernelContext& op) {
            const std::vector<Tensor> rows = unstack(op.input(1));
            return map_lists(op, [&](const TensorList& list, int64_t i) { return list.pushed(rows[i]); });
          },
          kHoldingKernel)
      .no_gradient();

  list_op(registry, "TensorListConcatLists")
      .input("input_a: variant")
      .input("input_b: variant")
      .output("output: variant")
      .shape([](const Inference& op) { return merge(op.input(0), op.input(1)); })
      .kernel([](KernelContext& op) {
        return map_lists(op, [&](const TensorList& list, int64_t i) { return list.followed_by(list_at(op, 1, i)); });
      })
      .no_gradient();
}

void define_ops(OpRegistry& registry) {
  define_sources(registry);
  define_edits(registry);
  define_reads(registry);
  define_batches(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
