// The signatures of ops, from which Python makes tf.raw_ops.
#include "base/engine_path.h"
#include "graph/op_def.h"
#include "graph/op_library.h"
#include "python/attrs.h"
#include "python/bindings.h"

namespace tensormill::python {
namespace {

std::optional<DType> unless_invalid(DType dtype) {
  return dtype == DType::kInvalid ? std::nullopt : std::optional(dtype);
}

std::optional<DType> default_dtype(const AttrDef& attr) {
  if (attr.kind != Attr::Kind::kType || !attr.default_value) return std::nullopt;
  return attr.default_value->as<DType>();
}

nb::object default_of(const AttrDef& attr) { return attr.default_value ? to_python(*attr.default_value) : nb::none(); }

const OpDef* find_op(std::string_view name) { return OpRegistry::global().find_or_null(name); }

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const OpDef* op : OpRegistry::global().all()) names.push_back(op->name());
  return names;
}

}  // namespace

void bind_registry(nb::module_& module) {
  nb::class_<ArgDef>(module, "ArgDef")
      .def_ro("name", &ArgDef::name)
      .def_prop_ro("dtype", [](const ArgDef& arg) { return unless_invalid(arg.dtype); })
      .def_ro("type_attr", &ArgDef::type_attr)
      .def_ro("number_attr", &ArgDef::number_attr)
      .def_ro("is_ref", &ArgDef::is_ref)
      .def_ro("is_handle", &ArgDef::is_handle)
      .def_ro("held_type_attr", &ArgDef::held_type_attr);

  nb::class_<AttrDef>(module, "AttrDef")
      .def_ro("name", &AttrDef::name)
      .def_prop_ro("kind", [](const AttrDef& attr) { return name_of(attr.kind); })
      .def_prop_ro("has_default", [](const AttrDef& attr) { return attr.default_value.has_value(); })
      .def_prop_ro("default", default_of)
      .def_prop_ro("default_dtype", default_dtype);

  nb::class_<OpDef>(module, "OpDef")
      .def_prop_ro("name", &OpDef::name)
      .def_prop_ro("inputs", &OpDef::inputs)
      .def_prop_ro("outputs", &OpDef::outputs)
      .def_prop_ro("attrs", &OpDef::attrs);

  module.def("find_op", find_op, nb::rv_policy::reference, nb::sig("def find_op(name: str, /) -> OpDef | None"));
  module.def("op_names", op_names);
  module.def("load_op_library", load_op_library, nb::rv_policy::reference);
  module.def("engine_path", engine_path);
}

}  // namespace tensormill::python
