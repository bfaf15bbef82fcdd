// A step's gradients are ready together, and are as large as the variables. So that a server never holds them all, they
// come in instalments, and each leaves only once the one before it has been applied. Initial and restored values do
// too.
#include <algorithm>
#include <map>

#include "runtime/planner.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

constexpr int64_t kInstalmentBytes = 16 << 20;  // Or else one variable's.
constexpr int64_t kLeastCountedBytes = 64 << 10;

int64_t capped_bytes(DType dtype, const Shape& shape) {
  return std::min(shape.size(), kInstalmentBytes) * static_cast<int64_t>(size_of(dtype));
}

class Pacer {
 public:
  Pacer(StepGraph& graph, Device& host) : graph_(graph), host_(host) {}

  // A constant would travel with the plan, and be copied. What travels as a result does, its variable takes over.
  void send_initial_values() {
    for (int id = 0, count = graph_.size(); id < count; ++id) {
      if (!is_update(id) || graph_[id].node->op().role() != Role::kAssign) continue;
      const Source value = graph_[id].inputs.back().source;
      if (value.variable != nullptr || are_in_one_task(*graph_[id].device, host_)) continue;
      if (const Tensor& constant = graph_[value.vertex].constant; constant && constant.bytes() >= kLeastCountedBytes)
        forward(id, graph_[id].inputs.size() - 1, host_);
    }
  }

  void pace() {
    count_readers();
    // An update waits only for those that come before it, and that wait for no blocking op but its own.
    const Conditions conditions(graph_);
    for (const int id : graph_.topological_order()) {
      if (!is_update(id)) continue;
      for (size_t i = 0; i < graph_[id].inputs.size(); ++i)
        pace(id, i, streams_[{graph_[id].device, conditions.blockers[id]}]);
    }
  }

 private:
  struct Stream {
    std::vector<int> applied;
    std::vector<int> current;
    int64_t bytes = 0;

    void add(int update, int64_t more) {
      if (bytes > 0 && bytes + more > kInstalmentBytes && current.back() != update) *this = {.applied = current};
      bytes += more;
      current.push_back(update);
    }
  };

  bool is_update(int id) const { return graph_[id].kind == Kind::kLowered && !graph_[id].writes.empty(); }
  bool is_made(const Source& source) const { return source.variable == nullptr && !graph_[source.vertex].is_given(); }
  bool are_apart(int a, int b) const { return !are_in_one_task(*graph_[a].device, *graph_[b].device); }

  // A loan cannot wait, since its variable goes on to change.
  bool can_wait(const Source& source) const {
    if (!is_made(source)) return false;
    const Vertex& producer = graph_[source.vertex];
    return producer.kind != Kind::kSend || producer.inputs.front().source.variable == nullptr;
  }

  void count_readers() {
    successors_.resize(graph_.size());
    for (int id = 0; id < graph_.size(); ++id) {
      for (const int predecessor : graph_.predecessors(id)) ++successors_[predecessor];
      for (const Vertex::Input& input : graph_[id].inputs) {
        if (is_made(input.source) && are_apart(input.source.vertex, id)) ++readers_afar_[input.source];
      }
    }
  }

  void pace(int update, size_t input, Stream& stream) {
    const Source source = graph_[update].inputs[input].source;
    if (!can_wait(source)) return;
    const Node& node = *graph_[update].node;
    const Output value = node.inputs()[input];
    const bool may_be_whole = !value.shape().is_known() && !is_partial_update(node);
    const int64_t bytes =
        capped_bytes(value.dtype(), may_be_whole ? graph_[update].writes.front()->declared_shape() : value.shape());
    if (bytes < kLeastCountedBytes) return;
    if (are_apart(source.vertex, update)) {
      if (readers_afar_.at(source) > 1) return;
      stream.add(update, bytes);
      if (!stream.applied.empty()) forward(update, input, *graph_[source.vertex].device, stream.applied);
    } else if (bytes >= kInstalmentBytes && is_densified(source.vertex)) {
      stream.add(update, bytes);
      if (!stream.applied.empty()) forward(source.vertex, 0, *graph_[source.vertex].device, stream.applied);
    }
  }

  // Whether a server makes a dense gradient there from some rows, for one update alone.
  bool is_densified(int id) const {
    const Vertex& vertex = graph_[id];
    return vertex.kind == Kind::kLowered && vertex.node->type() == "UnsortedSegmentSum" && successors_[id] == 1 &&
           !are_in_one_task(*vertex.device, host_) && can_wait(vertex.inputs.front().source);
  }

  // Has an input pass through a task of its own on that device, which waits for those vertices.
  void forward(int id, size_t input, Device& device, std::vector<int> after = {}) {
    const Source source = graph_[id].inputs[input].source;
    const int send = graph_.add({Kind::kSend, graph_[id].node, &device, {{source}}, {}, std::move(after)});
    graph_[id].inputs[input].source = {send};
  }

  StepGraph& graph_;
  Device& host_;
  std::vector<int> successors_;  // For each vertex.
  absl::flat_hash_map<Source, int> readers_afar_;
  std::map<std::pair<const Device*, int>, Stream> streams_;  // By device and blockers.
};

}  // namespace

void pace_updates(StepGraph& graph, const PlanRequest& request, Device& host) {
  Pacer pacer(graph, host);
  if (!request.is_function()) pacer.send_initial_values();
  if (spans_tasks(graph)) pacer.pace();
}

}  // namespace tensormill
