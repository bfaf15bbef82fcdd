#include "python/bindings.h"

namespace tensormill::python {
namespace {

bool is_in_package(nb::handle frame) {
  const nb::object module = frame.attr("f_globals").attr("get")("__name__");
  std::string_view name;
  return nb::try_cast(module, name) && (name == "tensormill" || name.starts_with("tensormill."));
}

}  // namespace

std::string user_line() {
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    if (is_in_package(frame)) continue;
    const nb::object file = frame.attr("f_code").attr("co_filename").attr("encode")("utf-8", "replace");
    const int line = PyFrame_GetLineNumber(reinterpret_cast<PyFrameObject*>(frame.ptr()));
    return fmt::format("{}:{}", PyBytes_AsString(file.ptr()), line);
  }
  return "";
}

}  // namespace tensormill::python
