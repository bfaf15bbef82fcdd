// Errors as Python exceptions.
#include <string_view>

#include "python/bindings.h"

namespace tensormill::python {
namespace {

// A message may quote any bytes, such as those of a damaged file.
nb::object text(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

PyObject* building_error_type(const Error& error) {
  if (dynamic_cast<const DTypeError*>(&error) != nullptr) return PyExc_TypeError;
  switch (error.code()) {
    case Code::kInvalidArgument: return PyExc_ValueError;
    case Code::kFailedPrecondition: return PyExc_RuntimeError;
    case Code::kNotFound: return PyExc_LookupError;
    default: return nullptr;
  }
}

void set_op_error(const Error& error) {
  const nb::object exception =
      nb::module_::import_("tensormill.errors")
          .attr("_from_engine")(static_cast<int>(error.code()), text(error.what()), text(error.node()));
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

}  // namespace

void raise_building_error(const Error& error) {
  if (PyObject* type = building_error_type(error)) {
    // A node that could not be made has no source to cite.
    constexpr std::string_view kSource = "\n  defined at ";
    std::string message = error.what();
    if (!error.node().empty() && message.find(kSource) == std::string::npos)
      message.append(kSource).append(user_line());
    PyErr_SetObject(type, text(message).ptr());
  } else {
    set_op_error(error);
  }
  throw nb::python_error();
}

void bind_errors() {
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      if (PyErr_Occurred() == nullptr) set_op_error(error);  // Otherwise a KeyboardInterrupt caused it.
    }
  });
}

}  // namespace tensormill::python
