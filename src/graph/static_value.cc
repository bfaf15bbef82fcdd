#include "graph/static_value.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "compiler/builder.h"
#include "compiler/evaluator.h"
#include "graph/arguments.h"
#include "graph/control_flow_blocks.h"

namespace tensormill {
namespace {

// Bounds the work for each question, so that building a graph stays linear.
constexpr int kMostNodesVisited = 256;

bool is_small(const Shape& shape) {
  const auto is_short = [](int64_t extent) { return extent <= kLargestStaticValue; };
  if (!shape.is_known() || shape.rank() > 6 || !std::ranges::all_of(shape.dims(), is_short)) return false;
  return shape.size() <= kLargestStaticValue;
}

// What Shape, ShapeN and Rank can say of an input whose extents are not all known.
Tensor measure_partly(Output output) {
  const std::string& type = output.node->type();
  if (type != "Shape" && type != "ShapeN" && type != "Rank") return {};
  const Shape& shape = output.node->input(output.index).shape();
  if (!shape.has_rank()) return {};
  if (type == "Rank") return Tensor::scalar(shape.rank());
  Dims dims = shape.dims();
  std::ranges::replace(dims, kUnknown, kUnknownElement);
  return Tensor::of_integers(output.dtype(), dims);
}

class Folder {
 public:
  Tensor value_of(Output output) {
    if (output.node->type() == "Const") return output.node->attr<Tensor>("value");
    if (const auto known = values_.find(output); known != values_.end()) return known->second;
    Tensor value;
    try {
      if (++visited_ <= kMostNodesVisited) value = fold(output);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the step reports it, if it ever runs that node.
    }
    return values_[output] = value;
  }

 private:
  Tensor fold(Output output) {
    if (const Output outer = outer_value(output)) return value_of(outer);
    const OpDef& op = output.node->op();
    if (op.role() == Role::kAlias && op.only_moves_elements()) return value_of(output.node->input(output.index));
    if (op.role() != Role::kCompute || op.is_stateful() || !op.lowering() || !is_small(output.shape())) return {};
    if (Tensor measured = measure_partly(output)) return measured;

    ir::Builder builder;
    std::vector<ir::Value> inputs;
    std::vector<Shape> shapes;
    const auto arguments = flatten(op.inputs(), output.node->attrs());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].def->is_handle) return {};
      const ir::Value input = stand_in(builder, *output.node, output.node->input(i), arguments[i].def->use);
      if (!input) return {};
      inputs.push_back(input);
      shapes.emplace_back(input.dims());
    }
    const auto results = Inference(*output.node, shapes, [&](int i) { return builder.evaluate(inputs[i]); }).infer();
    Lowering lowering(*output.node, builder, inputs, results);
    const ir::Value result = op.lowering()(lowering)[output.index];
    return evaluate(std::move(builder).finish({&result, 1}), {}).front().reshaped(result.dims());
  }

  // As much of an input as the node needs, or nothing.
  ir::Value stand_in(ir::Builder& builder, Node& node, Output input, ArgDef::Use use) {
    if (use == ArgDef::Use::kMeasured) {
      return input.shape().is_known() ? undefined(builder, input.dtype(), input.shape().dims()) : ir::Value();
    }
    const Tensor value = value_of(input);
    if (value && !has_unknown_elements(value)) return constant(builder, value);

    const bool is_carried = node.op().only_moves_elements() || node.type() == "Cast";
    const bool can_mark = kIndexTypes.contains(input.dtype()) && kIndexTypes.contains(node.output(0).dtype());
    if (use != ArgDef::Use::kElements || !is_carried || !can_mark || !is_small(input.shape())) return {};
    return value ? constant(builder, value) : full(builder, input.dtype(), input.shape().dims(), kUnknownElement);
  }

  absl::flat_hash_map<Output, Tensor> values_;
  int visited_ = 0;
};

}  // namespace

Tensor partial_value(Output output) {
  const auto lock = output.graph().lock();
  return Folder().value_of(output);
}

Tensor static_value(Output output) {
  Tensor value = partial_value(output);
  return output.node->type() != "Const" && has_unknown_elements(value) ? Tensor() : value;
}

bool has_unknown_elements(const Tensor& partial) {
  if (partial.dtype() == DType::kInt32) return std::ranges::count(partial.elements<int32_t>(), kUnknownElement) > 0;
  return partial.dtype() == DType::kInt64 && std::ranges::count(partial.elements<int64_t>(), kUnknownElement) > 0;
}

}  // namespace tensormill
