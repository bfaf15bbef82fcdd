#include "graph/node_def.h"

#include "formats/tensor_proto.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::AttrValue;

// Up to this version, a placeholder's empty shape meant an unknown one.
constexpr int kLastVersionWithoutScalarPlaceholders = 21;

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
    case AttrValue::kFunc: throw unimplemented("Attribute '{}' names a function, which cannot be imported", def.name);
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

bool keeps_old_meaning(const std::string& name, const AttrValue& value) {
  if (name.starts_with("grad_")) return true;  // Hints for a compiler, on matrix products.
  if (name == "incompatible_shape_error") return value.b();
  if (name == "exponential_avg_factor") return value.f() == 1;
  if (name == "explicit_paddings") return value.list().i().empty();
  return (name == "batch_dims" || name == "axis" || name == "bad_indices_policy") && value.i() == 0 &&
         value.s().empty();
}

}  // namespace

Attrs attrs_of(const tensorflow::NodeDef& node, const OpDef& op, int producer) {
  Attrs attrs;
  for (const auto& [name, value] : node.attr()) {
    if (const AttrDef* def = op.find_attr(name)) {
      attrs.emplace(name, attr_from(value, *def));
    } else if (!name.starts_with('_') && !keeps_old_meaning(name, value)) {
      throw invalid_argument("Tensormill's {} has no attribute '{}'", op.name(), name);
    }
  }
  if (const auto shape = attrs.find("shape"); shape != attrs.end() && op.name() == "Placeholder") {
    const bool is_empty = shape->second.kind() == Attr::Kind::kShape && shape->second.as<Shape>().rank() == 0;
    if (is_empty && producer <= kLastVersionWithoutScalarPlaceholders) attrs.erase(shape);
  }
  return attrs;
}

std::vector<Shape> recorded_shapes(const tensorflow::NodeDef& node) {
  const auto found = node.attr().find("_output_shapes");
  if (found == node.attr().end()) return {};
  return list_of<std::vector<Shape>>(found->second.list().shape(), shape_from);
}

}  // namespace tensormill
