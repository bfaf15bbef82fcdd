// Writes nodes as TensorFlow's messages, and the functions that they name into a library. The caller holds the graph's
// lock.
//
// A loop is a While of two functions. But a function cannot take a reference, and must spell each input with the name
// of an op's output. So a loop that assigns a reference variable, or has an op that Tensormill lacks, is written as
// TensorFlow 1's frame of Enter, Merge, Switch, NextIteration and Exit. An option writes the others so too.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/function_export.h"
#include "graph/graph_def.h"

namespace tensorflow {
class AttrValue;
class FunctionDef;
class NodeDef;
}  // namespace tensorflow

namespace tensormill {

// Where nodes are written: in a GraphDef, or in a function.
struct Destination {
  std::function<tensorflow::NodeDef*()> add_node;
  bool is_function = false;
  absl::flat_hash_map<Output, std::string> arguments;

  // An output of a node in the message. `port` and `position` are its place in its op's signature.
  std::string spell(const std::string& node, int index = 0, const std::string& port = "output", int position = 0) const;
};

class GraphWriter {
 public:
  // The names of the functions that it adds start with `function_prefix`.
  GraphWriter(tensorflow::FunctionDefLibrary& library, ExportOptions options, std::string function_prefix = "");

  // Writes a node as one or more. `pivot` is set within a frame: that node runs once in each iteration.
  void write(const Node& node, const Destination& to, const Node* pivot = nullptr);

  // Writes any node as exactly one.
  void write_plainly(const Node& node, const Destination& to, const Node* pivot = nullptr);

  // The outline must have its nodes, and all its names. `input_names` has one for each input.
  void write_function(const FunctionOutline& outline, std::span<const std::string> input_names,
                      tensorflow::FunctionDef& proto);

  void write_attr(const Attr& attr, tensorflow::AttrValue& proto);

 private:
  std::string spell(Output output, const Destination& to);
  void write_inputs(std::span<const Output> inputs, std::span<Node* const> controls, const Destination& to,
                    const Node* pivot, tensorflow::NodeDef& proto);
  std::string add_function(const Function& function);

  // In loop_frames.cc.
  bool needs_frame(const Node& node);
  bool is_frame(const Node& node, const Destination& to);
  void write_block(const Function& block, const Destination& to, const Node* pivot);
  void write_frame(const Node& loop, const Destination& to, const Node* outer_pivot);

  tensorflow::FunctionDefLibrary& library_;
  ExportOptions options_;
  std::string function_prefix_;
  absl::flat_hash_map<const Function*, std::string> function_names_;
  absl::flat_hash_set<std::string> taken_names_;  // Of functions.
  absl::flat_hash_map<const Node*, bool> needs_frame_;
  absl::flat_hash_set<const Node*> invariants_;       // The arguments that are written as an Enter.
  absl::flat_hash_set<const Node*> shared_switches_;  // Those that are written as an Identity.
};

// The nodes that a function's results and targets need, but for its arguments, in the order of their creation.
std::vector<Node*> body_of(const Function& function);

// The node by which a variable leaves a loop's frame. Empty if it is an invariant there.
std::string exit_name(const Node& loop, int variable);

}  // namespace tensormill
