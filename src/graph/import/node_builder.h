// Builds one stored node at a time, with the functions that it names. It serves one import, on one thread.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "graph/control_flow_blocks.h"
#include "graph/graph_import.h"
#include "graph/import/stored_functions.h"

namespace tensormill {

// What a function's body gave.
struct Inlined {
  std::vector<Output> results;
  std::vector<Node*> effects;  // They run whenever the body does.
};

class NodeBuilder {
 public:
  // `producer` is the version of the stored graph.
  NodeBuilder(Graph& graph, StoredFunctions& functions, const ImportOptions& options, int producer)
      : graph_(graph), functions_(functions), options_(options), producer_(producer) {}

  Graph& graph() const { return graph_; }
  StoredFunctions& functions() const { return functions_; }
  const ImportOptions& options() const { return options_; }

  // Recorded shapes describe the stored inputs, and not their replacements.
  bool trusts_shapes() const { return options_.input_map.empty(); }

  // Where a node runs within the thread's scope.
  std::string device_of(const tensorflow::NodeDef& def) const;

  // Adds a node of exactly this name, with the thread's device, control dependencies and context. Any others that it
  // takes are named under it. Throws kUnimplemented for what Tensormill lacks.
  Node& add(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);

  // Has nodes of functions that share a variable or a table of the stored graph by its name find it under its new one.
  void note_renamed(const std::string& stored, const std::string& name) { renamed_[stored] = name; }

  // These bound the work on loops, which a damaged file can entangle. The size of the survey is allowed, and each node
  // counted.
  void allow(int64_t size) { allowance_ += size; }
  void count_node();
  int unfinished_loops = 0;

 private:
  using Arguments = std::span<const Output>;

  Node& add_registered(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);
  Node& add_call(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);
  Node& add_if(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);
  Node& add_case(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);
  Node& add_while(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);
  Node& add_gradient(const tensorflow::NodeDef& def, const std::string& name, std::vector<Output> inputs);

  Inlined inline_body(const StoredFunction& function, Arguments arguments, const std::string& scope_name = "");
  Inlined choose(Output index, std::span<const StoredFunction* const> branches, int first, Arguments arguments);
  const Function* kernel_function(const StoredFunction& function, const std::string& name);

  Graph& graph_;
  StoredFunctions& functions_;
  const ImportOptions& options_;
  int producer_;
  int64_t allowance_ = 0;
  int64_t built_ = 0;
  int inlined_bodies_ = 0;                                            // How many are being built.
  int kernel_functions_ = 0;                                          // How many are being built.
  absl::flat_hash_map<const tensorflow::NodeDef*, Attrs> constants_;  // Each call shares their elements.
  absl::flat_hash_map<std::string, std::string> renamed_;
};

// Surveys and adds a node that is no part of a stored graph, within the thread's scope. Missing ops are an error.
Node& add_alone(Graph& graph, StoredFunctions& functions, const tensorflow::NodeDef& def, std::vector<Output> inputs);

// In the branch's parent: a node that waits for `here` if the branch runs, and for `there` if its sibling does.
Node& join_effects(Branch& branch, std::vector<Node*> here, std::vector<Node*> there);

}  // namespace tensormill
