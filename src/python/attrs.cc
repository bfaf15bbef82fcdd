#include "python/attrs.h"

#include "python/bindings.h"

namespace tensormill::python {
namespace {

std::string string_from(nb::handle value) {
  const auto bytes = nb::cast<nb::bytes>(value);
  return {bytes.c_str(), bytes.size()};
}

Attr attr_from(Attr::Kind kind, nb::handle value) {
  switch (kind) {
    case Attr::Kind::kInt: return nb::cast<int64_t>(value);
    case Attr::Kind::kFloat: return nb::cast<double>(value);
    case Attr::Kind::kBool: return nb::cast<bool>(value);
    case Attr::Kind::kString: return string_from(value);
    case Attr::Kind::kType: return nb::cast<DType>(value);
    case Attr::Kind::kShape: return nb::cast<Shape>(value);
    case Attr::Kind::kInts: return nb::cast<Dims>(value);
    case Attr::Kind::kFloats: return nb::cast<std::vector<float>>(value);
    case Attr::Kind::kTypes: return nb::cast<std::vector<DType>>(value);
    case Attr::Kind::kShapes: return nb::cast<std::vector<Shape>>(value);
    case Attr::Kind::kStrings: {
      std::vector<std::string> strings;
      for (nb::handle item : value) strings.push_back(string_from(item));
      return strings;
    }
    case Attr::Kind::kTensor:
      if (Tensor tensor = copy_array(value)) return tensor;
      break;
    case Attr::Kind::kFunction: return &nb::cast<const Function&>(value);
  }
  throw nb::cast_error();
}

struct ToPython {
  nb::object operator()(const auto& value) const { return nb::cast(value); }
  nb::object operator()(const std::string& value) const { return nb::bytes(value.data(), value.size()); }
  nb::object operator()(const Function* function) const { return nb::cast(function->name); }
  nb::object operator()(const std::vector<std::string>& values) const {
    nb::list items;
    for (const std::string& value : values) items.append((*this)(value));
    return items;
  }
};

}  // namespace

Attrs attrs_from_python(const OpDef& op, const nb::dict& values) {
  Attrs attrs;
  for (const auto [key, value] : values) {
    const auto name = nb::cast<std::string>(key);
    const AttrDef* definition = op.find_attr(name);
    if (definition == nullptr) throw invalid_argument("{} has no attribute '{}'", op.name(), name);
    try {
      attrs.emplace(name, attr_from(definition->kind, value));
    } catch (const nb::cast_error&) {
      throw invalid_argument("{} is no valid {} for attribute '{}' of {}", nb::repr(value).c_str(),
                             name_of(definition->kind), name, op.name());
    }
  }
  return attrs;
}

nb::object to_python(const Attr& attr) { return std::visit(ToPython(), attr.variant()); }

}  // namespace tensormill::python
