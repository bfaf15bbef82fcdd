// The ops that call Python. Any thread may run them: a step's, or one of a dataset's that Python has never seen.
#include <unistd.h>

#include "graph/op_def.h"
#include "python/bindings.h"
#include "runtime/foreign_call.h"

namespace tensormill::python {
namespace {

PyObject* caller = nullptr;  // ops.py_func._call, which is never freed.
thread_local int calls_on_this_thread = 0;

// An exiting interpreter ends any thread that wants the GIL by unwinding it, and our destructors would need the GIL.
template <typename Action>
auto or_sleep_at_exit(Action action) {
  try {
    return action();
  } catch (...) {
    while (true) pause();
  }
}

// Holds the GIL. An exception that was pending on the thread, such as the KeyboardInterrupt that is ending its step,
// is set aside meanwhile.
class InPython {
 public:
  InPython() : state_(or_sleep_at_exit(PyGILState_Ensure)) {
    ++calls_on_this_thread;
    set_aside_exception();
  }
  ~InPython() {
    PyErr_Restore(type_, value_, traceback_);
    --calls_on_this_thread;
    PyGILState_Release(state_);
  }
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;

  // Leaves the current exception for Session.run to raise.
  void set_aside_exception() {
    if (type_ == nullptr) PyErr_Fetch(&type_, &value_, &traceback_);
  }

 private:
  PyGILState_STATE state_;
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

Results<Tensor> call(KernelContext& op) {
  if (Py_IsInitialized() == 0) throw cancelled("The interpreter is exiting");
  const std::string token = op.attr<std::string>("token");  // The graph need not outlast a foreign call.
  const ForeignCall foreign;
  InPython python;
  try {
    nb::list arguments;
    for (const Tensor& input : op.inputs()) arguments.append(to_numpy(input));
    const nb::str name(token.data(), token.size());
    const nb::object answer = nb::steal(
        or_sleep_at_exit([&] { return PyObject_CallFunctionObjArgs(caller, name.ptr(), arguments.ptr(), nullptr); }));
    if (!answer.is_valid()) throw nb::python_error();
    if (nb::isinstance<nb::tuple>(answer)) {
      const auto message = nb::cast<nb::bytes>(answer[1]);
      throw Error(static_cast<Code>(nb::cast<int>(answer[0])), {message.c_str(), message.size()});
    }
    Results<Tensor> outputs;
    for (const nb::handle array : answer) outputs.push_back(copy_array(array));
    return outputs;
  } catch (nb::python_error& error) {
    error.restore();
    python.set_aside_exception();
    throw cancelled("The Python function was interrupted");
  }
}

void define_ops(OpRegistry& registry) {
  const auto define = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("input: Tin")
        .output("output: Tout")
        .attr("token: string")
        .attr("Tin: list(type)")
        .attr("Tout: list(type)")
        .kernel(call)
        .no_gradient();
  };
  define("PyFunc").stateful();
  define("PyFuncStateless");
}

const OpFamily kFamily(define_ops);

}  // namespace

bool is_in_py_func() { return calls_on_this_thread > 0; }

void bind_py_func(nb::module_& module) {
  module.def("set_py_func_caller", [](nb::callable function) { caller = function.release().ptr(); });
}

}  // namespace tensormill::python
