// Servers, and what else of a cluster is not a session's.
#include <nanobind/stl/map.h>
#include <nanobind/stl/unique_ptr.h>

#include "python/interruptible.h"
#include "runtime/server.h"

namespace tensormill::python {

void bind_cluster(nb::module_& module) {
  using Tasks = decltype(ServerOptions::cluster);
  nb::class_<Server>(module, "Server")
      .def_static("start",
                  [](const Tasks& cluster, const std::string& job, int task, const SessionOptions& defaults) {
                    return without_gil([&] { return Server::start({cluster, job, task, defaults}); });
                  })
      .def_prop_ro("target", &Server::target)
      .def("stop", &Server::stop, WithoutGil());
  module.def("reset_containers", [](const SessionOptions& session, const std::vector<std::string>& containers) {
    interruptibly([&](const RunOptions& options) { reset_containers(session, containers, options); });
  });
  module.def("cluster_key_file", cluster_key_file, WithoutGil());
}

}  // namespace tensormill::python
