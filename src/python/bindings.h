// What the files of the extension module share. Unless a comment says otherwise, everything here needs the GIL.
//
// A bound function may take a Graph& (`graph._core`), a Node* (`operation._node`) or an Output (a tf.Tensor is one).
// Python turns the Outputs and Nodes that it gets back into its own with Graph.tensor_of and Graph.operation_of.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "base/error.h"
#include "python/casters.h"

namespace tensormill {
class Session;
}

namespace tensormill::python {

namespace nb = nanobind;

void bind_cluster(nb::module_& module);
void bind_control_flow(nb::module_& module);
void bind_errors();
void bind_files(nb::module_& module);
void bind_formats(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_json(nb::module_& module);
void bind_models(nb::module_& module);
void bind_py_func(nb::module_& module);
void bind_registry(nb::module_& module);
void bind_session(nb::module_& module);

// The engine's session behind `session._core`.
Session& session_of(nb::handle core);

// Lets the engine use fsspec's URLs.
void install_url_store();

// Whether this thread is running Python on behalf of the engine, as for a PyFunc node.
bool is_in_py_func();

// The innermost Python frame outside the package, as "train.py:12".
std::string user_line();

// Raises what TensorFlow does for a mistake in building a graph: TypeError for a dtype, ValueError for a shape or an
// attribute, LookupError for a missing gradient. Elsewhere an Error becomes the tf.errors type of its code.
[[noreturn]] void raise_building_error(const Error& error);

template <typename Build>
decltype(auto) while_building(Build build) {
  try {
    return build();
  } catch (const Error& error) {
    raise_building_error(error);
  }
}

// Lets other Python threads run for as long as it lives. Unlike nb::gil_scoped_release, it does not abort the process
// if a daemon thread comes back after the interpreter has begun to exit.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() { acquire(); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  // Runs Python's signal handlers, without the caller holding the GIL. If one raises, its exception is left pending.
  bool is_interrupted();

  // Calls Python, without the caller holding the GIL. An exception is left pending.
  void call(const std::function<void()>& python);

 private:
  void acquire();

  PyThreadState* state_;
};

using WithoutGil = nb::call_guard<ReleasedGil>;

template <typename Work>
decltype(auto) without_gil(Work work) {
  const ReleasedGil released;
  return work();
}

inline nb::bytes to_bytes(const std::string& bytes) { return nb::bytes(bytes.data(), bytes.size()); }
inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace tensormill::python
