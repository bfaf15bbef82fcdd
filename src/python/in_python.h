// Calling Python from any thread: a step's, or one of a dataset's that Python has never seen.
#pragma once

#include <unistd.h>

#include "python/bindings.h"
#include "runtime/foreign_call.h"

namespace tensormill::python {

// An exiting interpreter ends any thread that wants the GIL by unwinding it, and our destructors would need the GIL.
template <typename Action>
auto or_sleep_at_exit(Action action) {
  try {
    return action();
  } catch (...) {
    while (true) pause();
  }
}

// Holds the GIL, or throws kCancelled if the interpreter is exiting. An exception that was pending on the thread, such
// as the KeyboardInterrupt that is ending its step, is set aside meanwhile.
class InPython {
 public:
  InPython();
  ~InPython();
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;

  // Leaves an exception for the Python code that called into the engine.
  [[nodiscard]] Error interrupted_by(nb::python_error& exception);

 private:
  void set_aside_exception();

  ForeignCall foreign_;
  PyGILState_STATE state_;
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

}  // namespace tensormill::python
