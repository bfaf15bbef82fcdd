// Lists of tensors, for TensorArray and for what a loop keeps for its gradient. The gradient of a list is a list.
#include "base/tensor_rows.h"
#include "graph/gradient_sums.h"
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

std::vector<Output> scatter_gradient(Backprop& op) {
  const Output rows = op.input(1);
  const Output indices = op.input(2);
  const Output zeros = zero_gradient(rows);
  // Of the rows that have one index, only the last is in the list.
  const Output places =
      apply("Range", {int_scalar(op.graph(), 0), apply("Size", {indices}), int_scalar(op.graph(), 1)});
  const Attrs of_integers{{"element_dtype", DType::kInt32}};
  const Output scalars = element_shape(op.graph(), Shape::scalar());
  const Output blank = apply("TensorListReserve", {scalars, length_of(op.grad())}, of_integers);
  const Output winners = apply(op.node().type(), {blank, places, indices});
  const Output is_last = apply("Equal", {places, apply("TensorListGather", {winners, indices, scalars}, of_integers)});
  const Output gathered = apply("TensorListGather", {op.grad(), indices, row_shape_of(rows)}, typed(op));
  return {apply(op.node().type(), {op.grad(), zeros, indices}), apply("Select", {is_last, gathered, zeros})};
}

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
      .kernel([](KernelContext& op) { return list_of(op, op.input(1), unstack(op.input(0))); })
      .gradient(
          [](Backprop& op) { return apply("TensorListStack", {op.grad(), row_shape_of(op.input(0))}, typed(op)); });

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
      .kernel(split)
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
      .kernel([](KernelContext& op) { return list_input(op).pushed(op.input(1)).handle(); })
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
      .kernel([](KernelContext& op) {
        const TensorList& list = list_input(op);
        const TensorList rest = list.popped();
        return std::vector{rest.handle(), list.get(rest.size(), element_shape_in(op.input(1)))};
      })
      .gradient([](Backprop& op) { return push(op.grad(0), op.grad(1)); });

  list_op(registry, "TensorListSetItem")
      .input("input_handle: variant")
      .input("index: int32")
      .input("item: element_dtype")
      .output("output_handle: variant")
      .shape(list_from_scalars<0, 1>)
      .kernel([](KernelContext& op) { return list_input(op).replaced(integer(op.input(1)), op.input(2)).handle(); })
      .gradient([](Backprop& op) {
        const Output index = op.input(1);
        const Output item = apply("TensorListGetItem", {op.grad(), index, shape_of(op.input(2))}, typed(op));
        return std::vector{apply("TensorListSetItem", {op.grad(), index, zero_gradient(op.input(2))}), {}, item};
      });

  list_op(registry, "TensorListScatterIntoExistingList")
      .input("input_handle: variant")
      .input("tensor: element_dtype")
      .input("indices: int32")
      .output("output_handle: variant")
      .shape([](const Inference& op) {
        merge(op.input(1).with_rank_at_least(1)[0], op.input(2).with_rank(1)[0]);
        return list_from_scalars<0>(op);
      })
      .kernel([](KernelContext& op) {
        TensorList list = list_input(op);
        const std::vector<Tensor> rows = unstack(op.input(1));
        const Dims indices = op.input(2).integers();
        for (size_t i = 0; i < rows.size(); ++i) list = list.replaced(indices[i], rows[i]);
        return list.handle();
      })
      .gradient(scatter_gradient);

  registry.op("TensorListResize")
      .input("input_handle: variant")
      .input("size: int32")
      .output("output_handle: variant")
      .shape(list_from_scalars<0, 1>)
      .kernel([](KernelContext& op) { return TensorList::in(op.input(0)).resized(integer(op.input(1))).handle(); })
      .gradient([](Backprop& op) { return apply("TensorListResize", {op.grad(), length_of(op.input(0))}); });
}

void define_reads(OpRegistry& registry) {
  registry.op("TensorListLength")
      .input("input_handle: variant")
      .output("length: int32")
      .shape(scalar_shape)
      .kernel(
          [](KernelContext& op) { return Tensor::scalar(static_cast<int32_t>(TensorList::in(op.input(0)).size())); })
      .no_gradient();

  list_op(registry, "TensorListGetItem")
      .input("input_handle: variant")
      .input("index: int32")
      .known_input("element_shape: int32")
      .output("item: element_dtype")
      .shape([](const Inference& op) {
        op.input(1).with_rank(0);
        return element_shape_at(op, 2);
      })
      .kernel([](KernelContext& op) { return list_input(op).get(integer(op.input(1)), element_shape_in(op.input(2))); })
      .gradient([](Backprop& op) {
        return apply("TensorListSetItem", {zero_gradient(op.input(0)), op.input(1), op.grad()});
      });

  list_op(registry, "TensorListGather")
      .input("input_handle: variant")
      .input("indices: int32")
      .known_input("element_shape: int32")
      .output("values: element_dtype")
      .shape([](const Inference& op) { return stacked_shape(op.input(1).with_rank(1)[0], element_shape_at(op, 2)); })
      .kernel([](KernelContext& op) {
        return list_input(op).gather(op.input(1).integers(), element_shape_in(op.input(2)));
      })
      .gradient(gather_gradient);

  list_op(registry, "TensorListStack")
      .input("input_handle: variant")
      .known_input("element_shape: int32")
      .output("tensor: element_dtype")
      .attr("num_elements: int", kUnknown)
      .shape(
          [](const Inference& op) { return stacked_shape(op.attr<int64_t>("num_elements"), element_shape_at(op, 1)); })
      .kernel([](KernelContext& op) {
        const TensorList& list = list_input(op);
        if (const int64_t count = op.attr<int64_t>("num_elements"); count != kUnknown && count != list.size()) {
          throw invalid_argument("Expected a list of {} elements, but it has {}", count, list.size());
        }
        return list.stack(element_shape_in(op.input(1)));
      })
      .gradient([](Backprop& op) { return apply("TensorListFromTensor", {op.grad(), any_shape(op)}); });

  list_op(registry, "TensorListConcatV2")
      .input("input_handle: variant")
      .known_input("element_shape: shape_type")
      .input("leading_dims: int64")
      .output("tensor: element_dtype")
      .output("lengths: int64")
      .attr("shape_type", kIndexTypes)
      .shape([](const Inference& op) {
        const Shape part = element_shape_at(op, 1).with_rank_at_least(1);
        const Shape row = part.has_rank() ? Shape(Dims(part.dims().begin() + 1, part.dims().end())) : part;
        return std::vector{stacked_shape(kUnknown, row), Shape{kUnknown}};
      })
      .kernel([](KernelContext& op) {
        const auto [whole, lengths] = list_input(op).concatenate(element_shape_in(op.input(1)), op.input(2).integers());
        return std::vector{whole, Tensor::of_integers(DType::kInt64, lengths)};
      })
      .gradient([](Backprop& op) { return apply("TensorListSplit", {op.grad(), any_shape(op), op.output(1)}); });
}

// What TensorFlow's ZerosLike and AddN do to lists. Ours are lowered, so they take only numbers.
void define_arithmetic(OpRegistry& registry) {
  registry.op("_TensorListZerosLike")
      .input("x: variant")
      .output("y: variant")
      .shape(list_from_scalars<0>)
      .kernel([](KernelContext& op) { return TensorList::in(op.input(0)).zeros().handle(); })
      .no_gradient();

  registry.op("_TensorListAddN")
      .input("inputs: N * variant")
      .output("sum: variant")
      .attr("N: int")
      .shape([](const Inference& op) {
        if (op.inputs().empty()) throw invalid_argument("There must be a list to add");
        return Shape::scalar();
      })
      .kernel([](KernelContext& op) {
        TensorList total = TensorList::in(op.input(0));
        for (const Tensor& term : op.inputs().subspan(1)) total = total.plus(TensorList::in(term));
        return total.handle();
      })
      .gradient([](Backprop& op) { return std::vector(op.input_count(), op.grad()); });
}

void define_ops(OpRegistry& registry) {
  define_sources(registry);
  define_edits(registry);
  define_reads(registry);
  define_arithmetic(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
