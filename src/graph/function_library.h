// The stored functions that a graph's nodes may name. The graph owns its library, and any thread may use it. A function
// never changes or moves once it is added.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tensorflow {
class FunctionDef;
class FunctionDefLibrary;
}  // namespace tensorflow

namespace tensormill {

class FunctionLibrary {
 public:
  static FunctionLibrary& of(const Graph& graph) { return graph.attachment<FunctionLibrary>(); }

  // Adds a copy, which every export of the graph then holds. Throws if an op or a different function has its name.
  void add(const tensorflow::FunctionDef& function);

  // Adds those of an imported graph whose names are free. Their calls are inlined, so no export holds them.
  void add_imported(const std::shared_ptr<const tensorflow::FunctionDefLibrary>& library);

  // Calls of `function` that are added from now on are differentiated by `gradient`, which takes the call's inputs and
  // the gradients of its outputs. Throws if it has another already.
  void set_gradient(const std::string& function, const std::string& gradient);
  std::string gradient_of(const std::string& function) const;  // Or empty.

  const tensorflow::FunctionDef* find(const std::string& name) const;  // Or null.
  std::vector<const tensorflow::FunctionDef*> all() const;             // By name.
  std::vector<const tensorflow::FunctionDef*> added() const;           // Only those of add().

 private:
  struct Entry {
    std::shared_ptr<const tensorflow::FunctionDef> function;
    bool is_imported;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry> functions_;
  std::map<std::string, std::string> gradients_;
};

}  // namespace tensormill
