// The extension module tensormill._core.
#include <nanobind/stl/map.h>

#include "base/counters.h"
#include "base/thread_pool.h"
#include "python/bindings.h"

namespace tensormill::python {
namespace {

std::map<std::string, int64_t> read_counters() {
  const Counters& counts = counters();
  return {{"allocations", counts.allocations},
          {"plans", counts.plans},
          {"bindings", counts.bindings},
          {"bound_calls", counts.bound_calls},
          {"kernels", counts.kernels},
          {"compiled_kernels", counts.compiled_kernels},
          {"bytes_in_use", counts.bytes_in_use},
          {"peak_bytes", counts.peak_bytes},
          {"sync_nanoseconds", counts.sync_nanoseconds}};
}

}  // namespace

NB_MODULE(_core, module) {
  // Python does not free all that is alive at exit, such as what a daemon thread holds. That is no leak.
  nb::set_leak_warnings(false);
  import_numpy();
  bind_errors();
  bind_registry(module);
  bind_graph(module);
  bind_control_flow(module);
  bind_functions(module);
  bind_py_func(module);
  bind_session(module);
  bind_cluster(module);
  bind_files(module);
  bind_formats(module);
  bind_models(module);
  bind_json(module);
  module.def("thread_count", thread_count);
  module.def("user_line", user_line);
  module.def("counters", read_counters, "Process-wide counts of the costly events that a warm step avoids.");
}

}  // namespace tensormill::python
