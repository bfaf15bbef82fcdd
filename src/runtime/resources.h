// What a session keeps between runs, or a server between sessions. Each thing is made on first use and never moves. Any
// thread may call it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "graph/op_contexts.h"
#include "runtime/variable.h"

namespace tensormill {

struct RandomStream {
  uint64_t seed = 0;
  uint64_t seed2 = 0;
  std::atomic<uint64_t> position;

  uint64_t reserve(int64_t blocks) { return position.fetch_add(blocks, std::memory_order_relaxed); }
};

class Resources {
 public:
  // A server's, which must outlast these, get the variables and the objects that have a shared name.
  explicit Resources(Resources* server = nullptr) : server_(server) {}
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources();

  // In a server, each device has its own variable of a name.
  Variable& variable(const VariableSpec& spec, Device& device);

  // One that no server keeps. Variables of one name are the same if they have the same `scope`.
  Variable& own_variable(const VariableSpec& spec, Device& device, const std::string& scope);

  RandomStream& random_stream(const Node& node);

  // A name of the form "kind:shared:container:name" is a shared one.
  Handle object(const std::string& name, const std::function<Handle()>& create);
  bool forget(const Handle& object);  // Says whether it was kept.

  // Forgets the variables and shared objects of a container. Whoever still has such a variable finds it uninitialised.
  void clear(const std::string& container);

 private:
  using Variables = std::map<std::tuple<std::string, std::string, std::string>, Variable>;  // Container, name, scope.

  Resources* server_;
  std::recursive_mutex mutex_;
  Variables variables_;
  std::vector<Variables::node_type> cleared_;
  // By the node's name and seeds, since a session may hold several versions of a graph.
  std::map<std::tuple<std::string, int64_t, int64_t>, RandomStream, std::less<>> streams_;
  std::map<std::string, Handle> objects_;
};

}  // namespace tensormill
