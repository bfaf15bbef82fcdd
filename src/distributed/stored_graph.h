// The graph of a client in another process, which arrives as one GraphDef after another. Any thread may call it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace tensormill::distributed {

class StoredGraph {
 public:
  struct Names {
    std::vector<std::string> feeds;
    std::vector<std::string> fetches;
    std::vector<std::string> targets;
  };

  // The session adopts each version, and must outlast it.
  explicit StoredGraph(Session& session);
  ~StoredGraph();
  StoredGraph(const StoredGraph&) = delete;
  StoredGraph& operator=(const StoredGraph&) = delete;

  // Adds nodes and functions, which replace any of the same names, and gives the number of the new version.
  int64_t extend(const std::string& graph_def);

  Signature find(const Names& names) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensormill::distributed
