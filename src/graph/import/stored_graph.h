// The nodes of a GraphDef or a FunctionDef with their edges resolved, put in order, and their loops and conds found.
//
// TensorFlow 1 stores a loop as a cycle. Each variable comes in by an Enter and reaches a Merge; a Switch on the
// LoopCond sends it to an Exit or into the body; and a NextIteration takes it back to the Merge. Invariants have only
// an Enter. A cond is all the other Switches on one predicate.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <array>
#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/import/node_def.h"

namespace tensorflow {
class FunctionDef;
class GraphDef;
}  // namespace tensorflow

namespace tensormill {

struct StoredGraph {
  static constexpr int kNone = -1;

  struct Edge {
    int node = kNone;
    int index = 0;  // kNone for a control edge.

    auto operator<=>(const Edge&) const = default;
  };

  // A function's arguments are the outputs of one node, its first.
  enum class Part : uint8_t { kOrdinary, kArguments, kEnter, kMerge, kLoopCond, kSwitch, kExit, kNextIteration };

  struct Node {
    const tensorflow::NodeDef* def = nullptr;
    std::vector<Edge> inputs;  // Without a loop's edge back to its Merge.
    Part part = Part::kOrdinary;
    int frame = kNone;     // The loop that it is in. An Enter and an Exit count as inside.
    int variable = kNone;  // Of that loop, for a Merge, Switch or Exit.

    Edge predicate;                    // For the Switch of a cond: the same for all of them.
    std::array<bool, 2> is_read = {};  // Whether its first two outputs are.
  };

  struct Frame {
    struct Variable {
      int merge;
      Edge next;
    };

    std::string name;
    int parent = kNone;
    int loop_cond = kNone;
    std::vector<Variable> variables;
  };

  // They throw for a name that is missing or repeated, and for a cycle that is not such a loop. `def` must outlive it.
  explicit StoredGraph(const tensorflow::GraphDef& def);
  StoredGraph(const tensorflow::FunctionDef& def, const Ports& signature,
              absl::FunctionRef<Ports(const tensorflow::NodeDef&)> ports_of);

  // "name", "name:1" or "^name", if there is such a node.
  std::optional<Edge> find(const std::string& text) const;

  std::vector<Node> nodes;
  std::vector<Frame> frames;
  std::vector<int> ordered;    // Each node after its inputs.
  std::vector<int> outermost;  // In order, with the Exits of the outermost loops.

  // Of a function.
  std::vector<Edge> results;
  std::vector<int> control_results;

 private:
  void add(const tensorflow::NodeDef& def);
  Edge edge_named(const std::string& text) const;
  void arrange();
  std::vector<int> order(std::map<int, Edge>& back_edges);
  void place(int id, const std::map<int, Edge>& back_edges);
  int frame_entered_by(const Node& enter, int parent);
  void find_conds();

  absl::flat_hash_map<std::string, int> ids_;
  std::map<std::pair<int, std::string>, int> frame_ids_;
};

}  // namespace tensormill
