#include "graph/import/node_def.h"

#include <algorithm>

#include "formats/tensor_proto.h"
#include "graph/op_history.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::AttrValue;
using tensorflow::NodeDef;

// Up to this version, a placeholder's empty shape meant an unknown one.
constexpr int kLastVersionWithoutScalarPlaceholders = 21;

constexpr int64_t kLongestList = 1 << 20;

template <typename List, typename Items, typename Convert = std::identity>
List list_of(const Items& items, Convert convert = {}) {
  List list;
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Shape shape_from(const tensorflow::TensorShapeProto& proto) { return from_proto(proto); }

Attr attr_from(const AttrValue& value, const AttrDef& def) {
  switch (value.value_case()) {
    case AttrValue::kI: return value.i();
    case AttrValue::kF: return value.f();
    case AttrValue::kB: return value.b();
    case AttrValue::kS: return value.s();
    case AttrValue::kType: return dtype_numbered(value.type());
    case AttrValue::kShape: return from_proto(value.shape());
    case AttrValue::kTensor: return from_proto(value.tensor());
    default: break;
  }
  const AttrValue::ListValue& list = value.list();
  switch (def.kind) {
    case Attr::Kind::kInts: return list_of<Dims>(list.i());
    case Attr::Kind::kFloats: return list_of<std::vector<float>>(list.f());
    case Attr::Kind::kStrings: return list_of<std::vector<std::string>>(list.s());
    case Attr::Kind::kTypes: return list_of<std::vector<DType>>(list.type(), dtype_numbered);
    case Attr::Kind::kShapes: return list_of<std::vector<Shape>>(list.shape(), shape_from);
    default: throw invalid_argument("Attribute '{}' must be of type {}", def.name, name_of(def.kind));
  }
}

bool is_allowed(const Attr& attr, const AttrDef& def) {
  if (attr.kind() != def.kind) return true;  // The node itself reports that, as an error in the file.
  if (def.kind == Attr::Kind::kType) return def.allowed_types.contains(attr.as<DType>());
  return def.allowed_strings.empty() || std::ranges::count(def.allowed_strings, attr.as<std::string>()) > 0;
}

const AttrValue* default_of(const tensorflow::OpDef& op, const std::string& name) {
  const auto found = std::ranges::find(op.attr(), name, &tensorflow::OpDef::AttrDef::name);
  return found != op.attr().end() && found->has_default_value() ? &found->default_value() : nullptr;
}

bool keeps_old_meaning(const std::string& name, const AttrValue& value, Producer producer) {
  if (const AttrValue* usual = producer.op != nullptr ? default_of(*producer.op, name) : nullptr) {
    if (usual->SerializeAsString() == value.SerializeAsString()) return true;
  }
  if (name == "bad_indices_policy") return value.s() != "IGNORE";
  if (name == "T" || name == "Treal") return value.type() == tensorflow::DT_FLOAT;  // On CTC and on real FFTs.
  if (name == "Tcomplex") return value.type() == tensorflow::DT_COMPLEX64;
  if (name == "blank_index") return value.i() == -1;
  if (name == "perturb_singular" || name == "require_non_empty" || name == "stop_on_empty_dataset") return !value.b();
  return is_advice(name);
}

// `type` and `number` are the values of the argument's attributes, if it has them.
void add_ports(const std::string& name, DType dtype, const AttrValue* type, const AttrValue* number,
               std::vector<Port>& ports) {
  const int64_t count = number != nullptr ? number->i() : 1;
  if (count < 0 || count > kLongestList) {
    throw invalid_argument("The list '{}' has {} tensors, but can have at most {}", name, count, kLongestList);
  }
  if (type == nullptr || !type->has_list()) {
    ports.push_back({name, count, type != nullptr ? dtype_if_known(type->type()) : dtype});
    return;
  }
  ports.push_back({name, 0, dtype});
  for (const int element : type->list().type()) ports.push_back({name, 1, dtype_if_known(element)});
}

std::vector<Port> ports_of(const NodeDef& node, const OpDef& op, const std::vector<ArgDef>& args) {
  std::vector<Port> ports;
  for (const ArgDef& arg : args) {
    const AttrValue* type = stored_attr(node, arg.type_attr);
    const AttrDef* def = type == nullptr ? op.find_attr(arg.type_attr) : nullptr;
    if (def != nullptr && def->kind == Attr::Kind::kTypes) continue;
    const DType dtype = def != nullptr && def->default_value ? def->default_value->as<DType>() : arg.dtype;
    add_ports(arg.name, dtype, type, stored_attr(node, arg.number_attr), ports);
  }
  return ports;
}

std::vector<Port> ports_of(const NodeDef& node, const tensorflow::OpDef& op,
                           const google::protobuf::RepeatedPtrField<tensorflow::OpDef::ArgDef>& args) {
  const auto value_of = [&](const std::string& name) {
    const AttrValue* value = stored_attr(node, name);
    return value != nullptr ? value : default_of(op, name);
  };
  std::vector<Port> ports;
  for (const tensorflow::OpDef::ArgDef& arg : args) {
    const AttrValue* type = value_of(arg.type_list_attr().empty() ? arg.type_attr() : arg.type_list_attr());
    add_ports(arg.name(), dtype_if_known(arg.type()), type, value_of(arg.number_attr()), ports);
  }
  return ports;
}

}  // namespace

DType dtype_if_known(int number) {
  const auto dtype = static_cast<DType>(number);
  return number > 0 && number < 32 && kAllTypes.contains(dtype) ? dtype : DType::kInvalid;
}

const AttrValue* stored_attr(const NodeDef& node, const std::string& name) {
  const auto found = name.empty() ? node.attr().end() : node.attr().find(name);
  return found != node.attr().end() ? &found->second : nullptr;
}

const OpDef* registered_op(const NodeDef& node) {
  const bool is_the_engines = node.op().starts_with('_') && !node.op().starts_with("_Fused");
  return is_the_engines ? nullptr : OpRegistry::global().find_or_null(current_name(node.op()));
}

Attrs attrs_of(const NodeDef& node, const OpDef& op, Producer producer) {
  Attrs attrs;
  for (const auto& [name, value] : node.attr()) {
    const AttrDef* def = op.find_attr(name);
    if (def == nullptr) {
      if (name.starts_with('_') || keeps_old_meaning(name, value, producer)) continue;
      throw unimplemented("Tensormill's {} has no attribute '{}'", node.op(), name);
    }
    if (def->kind == Attr::Kind::kFunction) continue;
    // On lists these become other ops, which the inputs tell. See use_op_for_variants().
    if (value.type() == tensorflow::DT_VARIANT && (op.name() == "AddN" || op.name() == "ZerosLike")) continue;
    const Attr& attr = attrs.emplace(name, attr_from(value, *def)).first->second;
    if (!is_allowed(attr, *def)) {
      throw unimplemented("Tensormill's {} does not take {} for attribute '{}'", node.op(), to_string(attr), name);
    }
  }
  if (const auto shape = attrs.find("shape"); shape != attrs.end() && node.op() == "Placeholder") {
    const bool is_empty = shape->second.kind() == Attr::Kind::kShape && shape->second.as<Shape>().rank() == 0;
    if (is_empty && producer.version <= kLastVersionWithoutScalarPlaceholders) attrs.erase(shape);
  }
  return attrs;
}

std::vector<Shape> stored_shapes(const NodeDef& node, const std::string& attr) {
  const AttrValue* value = stored_attr(node, attr);
  return value != nullptr ? list_of<std::vector<Shape>>(value->list().shape(), shape_from) : std::vector<Shape>();
}

Ports::Ports(const NodeDef& node, const OpDef& op)
    : inputs(ports_of(node, op, op.inputs())), outputs(ports_of(node, op, op.outputs())) {}

Ports::Ports(const NodeDef& node, const tensorflow::OpDef& op)
    : inputs(ports_of(node, op, op.input_arg())), outputs(ports_of(node, op, op.output_arg())) {}

int64_t count_of(const std::vector<Port>& ports) {
  int64_t count = 0;
  for (const Port& port : ports) count += port.count;
  if (count > kLongestList) throw invalid_argument("There are {} tensors, over the limit of {}", count, kLongestList);
  return count;
}

std::vector<DType> dtypes_of(const std::vector<Port>& ports) {
  std::vector<DType> dtypes;
  dtypes.reserve(count_of(ports));
  for (const Port& port : ports) dtypes.insert(dtypes.end(), port.count, port.dtype);
  return dtypes;
}

}  // namespace tensormill
