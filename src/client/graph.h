// A graph under construction, and the scopes that surround the code that builds it. Any thread may add nodes, and each
// has its own scopes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/input.h"
#include "graph/scope.h"

namespace tensormill::client {

// Copies share one graph, which lasts as long as any of them or any session on it. So do its Outputs and Nodes.
class Graph {
 public:
  Graph() : graph_(std::make_shared<tensormill::Graph>()) {}
  explicit Graph(std::shared_ptr<tensormill::Graph> graph) : graph_(std::move(graph)) {}

  operator tensormill::Graph&() const { return *graph_; }
  const std::shared_ptr<tensormill::Graph>& shared() const { return graph_; }

  Output placeholder(const std::string& name, DType dtype, const Shape& shape = {}) const;
  Output constant(const Input& value, DType dtype = DType::kInvalid, const std::string& name = "") const;

  // "node:1", or the first output of "node". They throw kNotFound.
  Output output(const std::string& name) const;
  Node* node(const std::string& name) const;

 private:
  std::shared_ptr<tensormill::Graph> graph_;
};

// A value to compute, or a node to run for its effect.
struct Fetch {
  Fetch(Output output) : node(output.node), output(output) {}
  Fetch(Node* node) : node(node) {}

  Node* node;
  Output output;
};

// A node that runs after all of these. There must be one.
Node* group(const std::vector<Fetch>& steps, const std::string& name = "group_deps");

// Each of these applies to the nodes that its thread adds while it lives.

class NameScope {
 public:
  [[nodiscard]] NameScope(tensormill::Graph& graph, const std::string& name);

 private:
  SavedScope scope_;
};

class DeviceScope {
 public:
  [[nodiscard]] DeviceScope(tensormill::Graph& graph, const std::string& device);

 private:
  SavedScope scope_;
};

class ControlDependencies {
 public:
  [[nodiscard]] ControlDependencies(tensormill::Graph& graph, const std::vector<Fetch>& earlier);

 private:
  SavedScope scope_;
};

}  // namespace tensormill::client
