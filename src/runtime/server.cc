#include "runtime/server.h"

#include <dlfcn.h>

#include "base/engine_path.h"
#include "runtime/cluster.h"

namespace tensormill {
namespace {

ClusterLibrary* load_library() {
  void* const library = dlopen(beside_engine("libtensormill_distributed.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "tensormill_cluster_library") : nullptr;
  if (entry == nullptr) throw failed_precondition("Cannot load the library for clusters: {}", dlerror());
  return reinterpret_cast<decltype(&tensormill_cluster_library)>(entry)();
}

}  // namespace

ClusterLibrary& ClusterLibrary::get() {
  static ClusterLibrary* const library = load_library();
  return *library;
}

std::unique_ptr<Server> Server::start(const ServerOptions& options) {
  return ClusterLibrary::get().start_server(options);
}

void reset_containers(const SessionOptions& session, const std::vector<std::string>& containers,
                      const RunOptions& options) {
  ClusterLibrary::get().reset(session, containers, options);
}

std::string cluster_key_file() { return ClusterLibrary::get().key_file(); }

}  // namespace tensormill
