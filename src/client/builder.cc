#include "client/builder.h"

#include <algorithm>

#include "graph/arguments.h"
#include "graph/scope.h"

namespace tensormill::client {
namespace {

tensormill::Graph& graph_among(std::span<const Operands> inputs, std::string_view op) {
  for (const Operands& operands : inputs) {
    for (const Input& input : operands) {
      if (input.graph() != nullptr) return *input.graph();
    }
  }
  throw invalid_argument("No input of {} is in a graph. Pass one of them as graph.constant(...)", op);
}

// For the inputs that share a type attribute: the dtype that one of them has, or else one that suits the literals.
DType shared_dtype(const OpDef& op, const AttrDef& attr, std::span<const Operands> inputs) {
  DType usual = DType::kInvalid;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (op.inputs()[i].type_attr != attr.name) continue;
    for (const Input& input : inputs[i]) {
      if (input.fixed_dtype() != DType::kInvalid) return input.fixed_dtype();
      usual = common_dtype(usual, input.usual_dtype());
    }
  }
  if (usual == DType::kInvalid && attr.default_value) return attr.default_value->as<DType>();
  if (usual != DType::kInvalid && (attr.allowed_types.contains(usual) || !kRealTypes.contains(usual))) return usual;
  for (const DType dtype : {DType::kInt64, DType::kInt32, DType::kFloat32, DType::kFloat64}) {
    if (attr.allowed_types.contains(dtype) && (kFloatTypes.contains(dtype) || !kFloatTypes.contains(usual)))
      return dtype;
  }
  return usual;
}

// kInvalid leaves each literal its usual dtype.
DType wanted_dtype(const OpDef& op, const ArgDef& arg, std::span<const Operands> inputs) {
  if (arg.type_attr.empty()) return arg.dtype;
  const AttrDef& attr = *op.find_attr(arg.type_attr);
  return attr.kind == Attr::Kind::kType ? shared_dtype(op, attr, inputs) : DType::kInvalid;
}

// Gives the flat inputs, and adds the attributes that tell where each list ends.
std::vector<Output> convert(tensormill::Graph& graph, const OpDef& op, std::span<const Operands> inputs, Attrs& attrs) {
  std::vector<Output> flat;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ArgDef& arg = op.inputs()[i];
    const DType dtype = wanted_dtype(op, arg, inputs);
    std::vector<DType> dtypes;
    try {
      for (const Input& input : inputs[i])
        dtypes.push_back(flat.emplace_back(input.to_output(graph, dtype, arg.name)).dtype());
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}\n  in input '{}' of {}", error.what(), arg.name, op.name()));
    }
    if (!arg.number_attr.empty()) {
      attrs.try_emplace(arg.number_attr, static_cast<int64_t>(dtypes.size()));
    } else if (!arg.type_attr.empty() && op.find_attr(arg.type_attr)->kind == Attr::Kind::kTypes) {
      attrs.try_emplace(arg.type_attr, std::move(dtypes));
    }
  }
  return flat;
}

}  // namespace

Node& build(tensormill::Graph* graph, std::string_view op, std::initializer_list<Operands> inputs,
            std::initializer_list<NamedAttr> attrs, const std::string& name) {
  const OpDef& definition = OpRegistry::global().find(op);
  if (inputs.size() != definition.inputs().size()) {
    throw invalid_argument("{} takes {} inputs, not {}", op, definition.inputs().size(), inputs.size());
  }
  tensormill::Graph& home = graph != nullptr ? *graph : graph_among(inputs, op);
  Attrs all_attrs;
  for (const NamedAttr& attr : attrs) all_attrs.try_emplace(attr.name, attr.value);

  const SavedScope scope(home);
  scope->prefix = nested_prefix(home, name.empty() ? definition.name() : name);
  std::vector<Output> flat = convert(home, definition, inputs, all_attrs);
  return create_node(home, op, std::move(flat), std::move(all_attrs), scope->prefix);
}

std::vector<Output> outputs_for(Node& node, int argument) {
  const auto flat = flatten(node.op().outputs(), node.attrs());
  std::vector<Output> outputs = node.outputs();
  std::erase_if(outputs, [&](Output output) { return flat[output.index].def != &node.op().outputs()[argument]; });
  return outputs;
}

Output output_for(Node& node, int argument) { return outputs_for(node, argument).front(); }

}  // namespace tensormill::client
