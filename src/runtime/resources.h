// What a session keeps between runs. Each thing is made on first use and never moves. Any thread may call it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>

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
  Resources() = default;
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources();

  Variable& variable(const Node& node, Device& device);
  RandomStream& random_stream(const Node& node);
  Handle object(const std::string& name, const std::function<Handle()>& create);
  bool forget(const Handle& object);  // Says whether it was kept.

 private:
  std::recursive_mutex mutex_;
  std::map<std::pair<std::string, std::string>, Variable> variables_;  // By container and name.
  std::map<const Node*, RandomStream> streams_;
  std::map<std::string, Handle> objects_;
};

}  // namespace tensormill
