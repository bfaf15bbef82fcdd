// Adds stored nodes to a graph, within the calling thread's scope. No message needs to outlast the call.
//
// What TensorFlow keeps apart is built as Tensormill's own, so that it fuses and can be differentiated. A call is
// inlined. If, Case, and each Switch and Merge of a cond become Forks. While, and each cycle of Enter, Merge, Switch,
// NextIteration and Exit, become a WhileLoop. A node that stands for a call, an If or a Case keeps its stored name and
// outputs, as an IdentityN or a NoOp.
//
// A node whose op, attributes or dtypes Tensormill lacks is imported too: only a step that needs it fails.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tensorflow {
class GraphDef;
class NodeDef;
class OpList;
}  // namespace tensorflow

namespace tensormill {

struct ImportOptions {
  // A name scope for the nodes, within the thread's.
  std::string prefix;

  // Whether a prefix or a name that the graph already has gains a suffix. Otherwise such a prefix is shared, and such a
  // name is an error, before anything is added.
  bool uniquify_prefix = false;
  bool uniquify_names = true;

  // What stands in for stored tensors ("name" or "name:1"), and for stored nodes ("name") as control inputs.
  std::map<std::string, Output> input_map;
  std::map<std::string, Node*> control_map;

  std::vector<Node*> control_inputs;  // Every imported node runs after these.

  std::string default_device;  // For nodes that name none.
  bool clear_devices = false;  // Whether to ignore the devices that nodes name.

  // Whether an anonymous table outside functions lasts from step to step, as a model that fills it once intends.
  bool keeps_anonymous_tables = false;

  // The signatures of the stored ops, if the file has them. They give the outputs of ops that Tensormill lacks, and
  // tell which attributes that it lacks are at their defaults.
  const tensorflow::OpList* producer_ops = nullptr;
};

struct ImportedGraph {
  // These throw kInvalidArgument for a name that `nodes` lacks.
  Node& node(const std::string& name) const;
  Output output(const std::string& name) const;  // "name" or "name:1". The input map applies.

  std::map<std::string, Node*> nodes;    // By their stored names. Those inside loops and functions are left out.
  std::map<std::string, Output> mapped;  // The entries of the input map that were found, as "name:1".
  std::vector<std::string> unused_keys;  // Those of the two maps that name nothing stored. Control keys gain a '^'.
};

// Its functions join the graph's FunctionLibrary. After an error, some of its nodes may have been added.
ImportedGraph import_graph_def(Graph& graph, const tensorflow::GraphDef& def, const ImportOptions& options = {});

// The same from bytes. `producer_ops` is a serialized OpList, for options that have none.
ImportedGraph import_graph_def(Graph& graph, std::string_view serialized, ImportOptions options = {},
                               std::string_view producer_ops = {});

// Adds one node under exactly def.name(), with these inputs in place of def.input(). Attributes that the inputs imply
// may be left out. Its op and its attributes may name functions of the graph's FunctionLibrary. Here an op or an
// attribute that Tensormill lacks is an error.
Node& add_node_def(Graph& graph, const tensorflow::NodeDef& def, std::vector<Output> inputs,
                   std::vector<Node*> control_inputs = {});

// The ops that Tensormill lacks among the nodes and the functions that they reach, sorted.
std::vector<std::string> missing_ops(const tensorflow::GraphDef& def);

}  // namespace tensormill
