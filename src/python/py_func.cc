// The ops that call Python. Any thread may run them: a step's, or one of a dataset's that Python has never seen.
#include <utility>

#include "graph/op_def.h"
#include "python/in_python.h"

namespace tensormill::python {
namespace {

PyObject* caller = nullptr;  // ops.py_func._call, which is never freed.

Results<Tensor> call(KernelContext& op) {
  const std::string token = op.attr<std::string>("token");  // The graph need not outlast a foreign call.
  InPython python;
  try {
    nb::list arguments;
    for (const Tensor& input : op.inputs()) arguments.append(to_numpy(input));
    const nb::object name = nb::bytes(token.data(), token.size()).attr("decode")("utf-8", "backslashreplace");
    const nb::object answer = nb::steal(
        or_sleep_at_exit([&] { return PyObject_CallFunctionObjArgs(caller, name.ptr(), arguments.ptr(), nullptr); }));
    if (!answer.is_valid()) throw nb::python_error();
    if (nb::isinstance<nb::tuple>(answer)) {
      const auto message = nb::cast<nb::bytes>(answer[1]);
      throw Error(static_cast<Code>(nb::cast<int>(answer[0])), {message.c_str(), message.size()});
    }
    if (std::cmp_not_equal(nb::len(answer), op.node().output_count())) {
      throw invalid_argument("The Python function {} returns {} values, but the node has {} outputs", token,
                             nb::len(answer), op.node().output_count());
    }
    Results<Tensor> outputs;
    for (const nb::handle array : answer) outputs.push_back(copy_array(array));
    return outputs;
  } catch (nb::python_error& error) {
    throw python.interrupted_by(error);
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

void bind_py_func(nb::module_& module) {
  module.def("set_py_func_caller", [](nb::callable function) { caller = function.release().ptr(); });
}

}  // namespace tensormill::python
