#include "models/stored_contexts.h"

#include <absl/container/flat_hash_set.h>

#include <array>
#include <map>
#include <ranges>

#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using Context = StoredContext;
using Edge = StoredGraph::Edge;
using Part = StoredGraph::Part;
constexpr int kNone = StoredGraph::kNone;

// Protobuf parses messages up to 100 deep, and each context takes two levels. TensorFlow differentiates a branch that
// it has no context for too, unless that is in a loop.
constexpr int kDeepestContext = 48;

bool is_merge(const StoredGraph::Node& node) {
  return node.part == Part::kOrdinary && node.def->op().ends_with("Merge") && !node.inputs.empty();
}

bool has_type(const StoredGraph::Node& node, const std::string& attr, DType dtype) {
  const tensorflow::AttrValue* value = stored_attr(*node.def, attr);
  return value != nullptr && dtype_if_known(value->type()) == dtype;
}

// Whether it is a Switch that belongs to a branch. One that leads a list into both belongs to the false one.
bool is_entrance(const StoredGraph::Node& node) {
  return node.predicate.node != kNone &&
         (node.is_read[0] != node.is_read[1] || (node.frame != kNone && has_type(node, "T", DType::kVariant)));
}

Context* deeper_of(Context* one, Context* other) { return other->depth > one->depth ? other : one; }

Context* around(Context* one, Context* other) {
  while (one != other) {
    Context*& deeper = other->depth > one->depth ? other : one;
    deeper = deeper->parent;
  }
  return one;
}

class ContextFinder {
 public:
  explicit ContextFinder(const StoredGraph& stored)
      : stored_(stored), contexts_(1), homes_(stored.nodes.size()), loops_(stored.frames.size()) {}

  std::deque<Context> find() && {
    for (const int id : stored_.ordered) homes_[id] = place(id);
    const absl::flat_hash_set<int> left_out = misleading_nodes();
    for (const int id : stored_.ordered) {
      if (!left_out.contains(id)) homes_[id]->nodes.push_back(id);
    }
    list_exits();
    hide_readers_of_histories();
    return std::move(contexts_);
  }

 private:
  Context& add_context(Context& parent) {
    Context& context = contexts_.emplace_back(&parent, parent.depth + 1);
    if (context.depth <= kDeepestContext) parent.nested.push_back(&context);
    return context;
  }

  Context* branch_of(int gate, Context* parent, bool side) {
    const auto [entry, is_new] = forks_.try_emplace({parent, stored_.nodes[gate].predicate});
    if (!is_new) return entry->second[side];
    for (const bool each : {false, true}) {
      Context& branch = add_context(*parent);
      branch.gate = gate;
      branch.side = each;
      entry->second[each] = &branch;
    }
    return entry->second[side];
  }

  // The innermost context that a tensor, or the end of a node, exists in.
  Context* context_of(const Edge& edge) {
    const StoredGraph::Node& source = stored_.nodes[edge.node];
    Context* const home = homes_[edge.node];
    if (source.part == Part::kExit) return home->parent;
    if (source.predicate.node == kNone) return home;
    Context* const outside = is_entrance(source) ? home->parent : home;
    return edge.index == kNone ? outside : branch_of(edge.node, outside, edge.index == 1);
  }

  Context* place(int id) {
    const StoredGraph::Node& node = stored_.nodes[id];
    if (node.part != Part::kOrdinary && loops_[node.frame] != nullptr) return loops_[node.frame];
    if (node.def->op() == "ControlTrigger") return node.frame == kNone ? &contexts_.front() : loops_[node.frame];
    Context* home = node.inputs.empty() ? &contexts_.front() : context_of(node.inputs[0]);
    for (const Edge& input : node.inputs) {
      Context* const other = context_of(input);
      if (!is_merge(node)) home = deeper_of(home, other);
      if (is_merge(node) && input.index != kNone) home = around(home, other);
    }
    if (node.part == Part::kEnter) {
      home = loops_[node.frame] = &add_context(*home);
      home->frame = node.frame;
    }
    return is_entrance(node) ? branch_of(id, home, !node.is_read[0]) : home;
  }

  // TensorFlow would take these for parts of the cond or loop around them. Without a context, it differentiates them
  // as they are, or in a loop refuses to.
  absl::flat_hash_set<int> misleading_nodes() {
    absl::flat_hash_set<int> ids;
    for (const int id : stored_.ordered) {
      const StoredGraph::Node& node = stored_.nodes[id];
      if (node.predicate.node != kNone && !is_entrance(node) && !has_type(node, "T", DType::kBool)) ids.insert(id);
      if (is_merge(node) && !merges_in_order(node)) ids.insert(node.inputs[0].node);
    }
    absl::erase_if(ids, [&](int id) { return stored_.nodes[id].part != Part::kOrdinary; });
    return ids;
  }

  // If a Merge's first input is in a branch, TensorFlow sends the gradient by position: there if the predicate is
  // false, and to the second input if it is true. Otherwise it sends it to the input that came.
  bool merges_in_order(const StoredGraph::Node& merge) {
    if (merge.inputs.size() < 2 || (merge.inputs.size() > 2 && merge.inputs[2].index != kNone)) return false;
    const Context* const first = context_of(merge.inputs[0]);
    const Context* const second = context_of(merge.inputs[1]);
    const int source = merge.inputs[0].node;
    return first->gate != kNone && first->gate == second->gate && !first->side && second->side &&
           (homes_[source] == first || stored_.nodes[source].part == Part::kExit);
  }

  // TensorFlow starts a gradient with zeros for each idle Exit that a context lists, and in an inner loop it can make
  // none for a list. So the histories that inner loops keep for a stored gradient are not listed.
  void list_exits() {
    const std::vector<bool> is_used = used_but_for_pushing();
    for (const int id : stored_.ordered) {
      const StoredGraph::Node& node = stored_.nodes[id];
      if (node.part != Part::kExit) continue;
      const StoredGraph::Frame& frame = stored_.frames[node.frame];
      const int enter = stored_.nodes[frame.variables[node.variable].merge].inputs[0].node;
      const bool starts_empty = stored_.nodes[stored_.nodes[enter].inputs[0].node].def->op() == "EmptyTensorList";
      if (frame.parent == kNone || !starts_empty || is_used[id]) loops_[node.frame]->exits.push_back(id);
    }
  }

  // By node. The IdentityN that bears a loop's name is no use of its Exits while nothing reads it.
  std::vector<bool> used_but_for_pushing() const {
    std::vector<bool> is_used(stored_.nodes.size());
    for (const int id : stored_.ordered | std::views::reverse) {
      const StoredGraph::Node& node = stored_.nodes[id];
      if (node.def->op() == "IdentityN" && !is_used[id]) continue;
      for (const Edge& input : node.inputs) {
        const bool is_pushed = node.def->op() == "TensorListPushBack" && &input != node.inputs.data();
        if (input.index != kNone && !is_pushed) is_used[input.node] = true;
      }
    }
    return is_used;
  }

  // A gradient through an Exit that is not listed would be wrong. Without a context for the loops that read such
  // histories, TensorFlow refuses to build it.
  void hide_readers_of_histories() {
    for (const StoredGraph::Node& node : stored_.nodes) {
      if (node.def->op() != "TensorListPopBack" || !has_type(node, "element_dtype", DType::kVariant)) continue;
      for (int frame = node.frame; frame != kNone; frame = stored_.frames[frame].parent) {
        std::erase(loops_[frame]->parent->nested, loops_[frame]);
      }
    }
  }

  const StoredGraph& stored_;
  std::deque<Context> contexts_;
  std::vector<Context*> homes_;                                         // By node.
  std::vector<Context*> loops_;                                         // By frame.
  std::map<std::pair<Context*, Edge>, std::array<Context*, 2>> forks_;  // By the outer context and the predicate.
};

}  // namespace

std::deque<StoredContext> find_contexts(const StoredGraph& stored) { return ContextFinder(stored).find(); }

}  // namespace tensormill
