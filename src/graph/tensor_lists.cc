#include "graph/tensor_lists.h"

#include "graph/expression.h"
#include "graph/op_def.h"

namespace tensormill {

Output element_shape(Graph& graph, const Shape& shape) {
  return shape.has_rank() ? int_vector(graph, shape.dims()) : int_scalar(graph, kUnknown);
}

Output empty_list(Graph& graph, DType dtype, const Shape& shape) {
  return apply("EmptyTensorList", {element_shape(graph, shape), int_scalar(graph, -1)}, {{"element_dtype", dtype}});
}

Output push(Output list, Output element) { return apply("TensorListPushBack", {list, element}); }

Popped pop(Output list, DType dtype, Output shape) {
  const std::vector<Output> outputs = apply_all("TensorListPopBack", {list, shape}, {{"element_dtype", dtype}});
  return {outputs[0], outputs[1]};
}

Output concatenate_list(Output list, DType dtype, const Shape& shape) {
  Graph& graph = list.graph();
  return apply("TensorListConcatV2", {list, element_shape(graph, shape), int_vector(graph, {}, DType::kInt64)},
               {{"element_dtype", dtype}});
}

void use_op_for_variants(NodeSpec& spec) {
  const std::string& name = spec.op->name();
  if ((name != "ZerosLike" && name != "AddN") || spec.inputs.empty() || !spec.inputs.front()) return;
  if (spec.inputs.front().dtype() != DType::kVariant) return;
  spec.op = &OpRegistry::global().find("_TensorList" + name);
  spec.attrs.erase("T");
}

}  // namespace tensormill
