#include <unistd.h>

#include "python/bindings.h"

namespace tensormill::python {

void ReleasedGil::acquire() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // An exiting interpreter ends this thread by unwinding it, which our destructors would turn into an abort.
    while (true) pause();
  }
}

void ReleasedGil::call(const std::function<void()>& python) {
  acquire();
  try {
    if (PyErr_Occurred() == nullptr) python();
  } catch (nb::python_error& error) {
    error.restore();
  }
  state_ = PyEval_SaveThread();
}

bool ReleasedGil::is_interrupted() {
  acquire();
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  state_ = PyEval_SaveThread();
  return raised;
}

}  // namespace tensormill::python
