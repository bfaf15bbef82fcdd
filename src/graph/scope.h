// What surrounds the code that builds a graph: name scope, device, control dependencies, and branch or loop. Each
// thread has its own scope for each graph, and every client builds through it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tensormill {

// A branch of a cond, or a function of a loop. The graph owns it.
class FlowContext {
 public:
  explicit FlowContext(FlowContext* parent) : parent_(parent) {}
  virtual ~FlowContext() = default;

  FlowContext* parent() const { return parent_; }

  // Rewrites the inputs and control inputs of a node that is about to be added here, so that it reads outer values
  // through this context's entrances and runs only when the context does.
  virtual void admit(NodeSpec& spec) = 0;

  // Whether the nodes here form a Function, and so can be neither fed nor fetched.
  virtual bool is_function() const = 0;

 private:
  FlowContext* parent_;
};

// The innermost function around a context, itself included, or null.
FlowContext* enclosing_function(FlowContext* context);

// Whether `inner` is `outer` or lies within it. Null is the whole graph.
bool encloses(const FlowContext* outer, const FlowContext* inner);

// Throws if the node is in a function that `from` is not in: nothing outside a loop can refer to one iteration of it.
void check_visible(const Node& node, const FlowContext* from);

struct Scope {
  std::string prefix;  // Empty, or ending in '/'.
  std::string device;
  std::vector<Node*> control_inputs;
  FlowContext* context = nullptr;
};

// Restores the thread's scope when it ends. Meanwhile, change the scope through it.
class SavedScope {
 public:
  explicit SavedScope(Graph& graph) : scope_(graph.scope()), saved_(scope_) {}
  ~SavedScope() { scope_ = std::move(saved_); }
  SavedScope(const SavedScope&) = delete;
  SavedScope& operator=(const SavedScope&) = delete;

  Scope* operator->() const { return &scope_; }

 private:
  Scope& scope_;
  Scope saved_;
};

// The prefix of a new name scope within the current one. A name that ends in '/' is a whole prefix, and stands as it
// is.
std::string nested_prefix(Graph& graph, const std::string& name);

// Adds a node within the thread's scope. It is named `name`, or after its op, made unique; a name that ends in '/' is a
// name scope, and the node takes that scope's own name.
Node& create_node(Graph& graph, std::string_view op, std::vector<Output> inputs, Attrs attrs = {},
                  const std::string& name = "");

}  // namespace tensormill
