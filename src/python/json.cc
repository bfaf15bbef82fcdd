// Tensors as JSON.
#include <nanobind/stl/map.h>

#include <map>
#include <string>

#include "formats/json/codec.h"
#include "python/bindings.h"

namespace tensormill::python {

void bind_json(nb::module_& module) {
  nb::enum_<JsonForm>(module, "JsonForm").value("ROWS", JsonForm::kRows).value("COLUMNS", JsonForm::kColumns);
  nb::class_<JsonRequest>(module, "JsonRequest")
      .def("__init__",
           [](JsonRequest* request, const nb::bytes& text) { new (request) JsonRequest({text.c_str(), text.size()}); })
      .def_prop_ro("form", &JsonRequest::form)
      .def_prop_ro("signature_name", &JsonRequest::signature_name)
      .def_prop_ro("names", &JsonRequest::names)
      .def("tensors", &JsonRequest::tensors);
  module.def("parse_json_tensor", [](const nb::bytes& text, const std::string& name, DType dtype) {
    return parse_json_tensor({text.c_str(), text.size()}, name, dtype);
  });
  module.def("json_reply", [](const std::map<std::string, Tensor>& tensors, JsonForm form) {
    const std::string text = json_reply(tensors, form);
    return nb::bytes(text.data(), text.size());
  });
}

}  // namespace tensormill::python
