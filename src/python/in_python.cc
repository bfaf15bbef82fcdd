#include "python/in_python.h"

namespace tensormill::python {
namespace {

thread_local int calls_on_this_thread = 0;

PyGILState_STATE take_gil() {
  if (Py_IsInitialized() == 0) throw cancelled("The interpreter is exiting");
  return or_sleep_at_exit(PyGILState_Ensure);
}

}  // namespace

InPython::InPython() : state_(take_gil()) {
  ++calls_on_this_thread;
  set_aside_exception();
}

InPython::~InPython() {
  PyErr_Restore(type_, value_, traceback_);
  --calls_on_this_thread;
  PyGILState_Release(state_);
}

Error InPython::interrupted_by(nb::python_error& exception) {
  exception.restore();
  set_aside_exception();
  return cancelled("The Python function was interrupted");
}

void InPython::set_aside_exception() {
  if (type_ == nullptr) PyErr_Fetch(&type_, &value_, &traceback_);
}

bool is_in_py_func() { return calls_on_this_thread > 0; }

}  // namespace tensormill::python
