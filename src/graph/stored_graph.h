// A GraphDef with its edges resolved, its nodes in order, and its loops found.
//
// TensorFlow 1 stores a loop as a cycle. Each variable comes in by an Enter and reaches a Merge; a Switch on the
// LoopCond sends it to an Exit or into the body; and a NextIteration takes it back to the Merge. Invariants have only
// an Enter.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace tensorflow {
class GraphDef;
class NodeDef;
}  // namespace tensorflow

namespace tensormill {

struct StoredGraph {
  static constexpr int kNone = -1;

  struct Edge {
    int node = kNone;
    int index = 0;  // kNone for a control edge.
  };

  enum class Part : uint8_t { kOrdinary, kEnter, kMerge, kLoopCond, kSwitch, kExit, kNextIteration };

  struct Node {
    const tensorflow::NodeDef* def = nullptr;
    std::vector<Edge> inputs;  // Without a loop's edge back to its Merge.
    Part part = Part::kOrdinary;
    int frame = kNone;     // The loop that it is in. An Enter and an Exit count as inside.
    int variable = kNone;  // Of that loop, for a Merge, Switch or Exit.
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

  // Throws for a name that is missing or repeated, and for a cycle that is not such a loop. `def` must outlive it.
  explicit StoredGraph(const tensorflow::GraphDef& def);

  // "name", "name:1" or "^name".
  Edge edge_named(const std::string& text) const;

  std::vector<Node> nodes;
  std::vector<Frame> frames;
  std::vector<int> outermost;  // In order, with the Exits of the outermost loops.

 private:
  std::vector<int> order(std::map<int, Edge>& back_edges);
  void place(int id, const std::map<int, Edge>& back_edges);
  int frame_entered_by(const Node& enter, int parent);

  std::map<std::string, int> ids_;
  std::map<std::pair<int, std::string>, int> frame_ids_;
};

}  // namespace tensormill
