// The host has to wait for whatever it needs of a GPU. So it does for itself the counting that it needs, if it has the
// operands. No other work moves, since a region on the host splits the GPU's in two.
#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>

#include "runtime/planner.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;
using Use = ArgDef::Use;

// A loop variable of more elements is work for the GPU, and no counter.
constexpr int64_t kLargestCounter = 64;

// Where a value can be had, from the worst case to the best.
enum class Origin : uint8_t {
  kGpu,
  kUnknown,  // If it is on a GPU, fetching it costs the same one wait as fetching what is computed from it.
  kHost,
};

bool is_countable(const Output& output) {
  const DType dtype = output.dtype();
  return dtype == DType::kBool || kIntegerTypes.contains(dtype) ||
         (kFloatTypes.contains(dtype) && output.shape().rank() == 0);
}

bool is_counter(const Output& output) {
  const Shape& shape = output.shape();
  return is_countable(output) && (!shape.has_rank() || (shape.is_known() && shape.size() <= kLargestCounter));
}

class HostWork {
 public:
  HostWork(StepGraph& graph, const PlanRequest& request, const Environment& environment)
      : graph_(graph),
        request_(request),
        environment_(environment),
        order_(graph.topological_order()),
        decided_(graph.size()),
        origins_(graph.size(), Origin::kHost),
        may_move_(graph.size()) {}

  void run() && {
    for (const int id : order_) {
      decided_[id] = is_decided_by_shapes(graph_[id], decided_);
      if (graph_[id].kind == Kind::kKernel || graph_[id].kind == Kind::kBlockingKernel) move(graph_[id]);
    }
    if (request_.is_in_loop()) guess_arguments();
    do {
      for (const int id : order_) trace(id);
    } while (demote_loop_variables());
    move_needed_work();
    copy_measured_fills();
    move_gates();
  }

 private:
  void move(Vertex& vertex) const {
    if (vertex.device->memory() != nullptr) vertex.device = &environment_.devices_beside(*vertex.device).host();
  }

  Origin origin_of(const Source& source) const {
    if (source.variable != nullptr) return source.variable->device().memory() != nullptr ? Origin::kGpu : Origin::kHost;
    const Origin origin = origins_[source.vertex];
    const Vertex& producer = graph_[source.vertex];
    const bool hands_on = producer.kind == Kind::kLoop || !producer.held.empty();
    if (!hands_on) return origin;
    const Output output = producer.kind == Kind::kLoop ? producer.loop->body->feeds[source.index].output
                                                       : producer.node->output(source.index);
    return is_countable(output) ? Origin::kUnknown : Origin::kGpu;
  }

  // A loop fetches a wrongly guessed argument only once.
  void guess_arguments() {
    for (int id = 0; const Output& feed : request_.signature.feeds) {
      const bool is_invariant = std::ranges::count(request_.changing, id) == 0;
      origins_[id++] =
          is_counter(feed) ? Origin::kHost : (is_invariant && is_countable(feed) ? Origin::kUnknown : Origin::kGpu);
    }
  }

  // A loop variable is on the host only if each iteration leaves it there.
  bool demote_loop_variables() {
    bool has_changed = false;
    for (size_t i = 0; i < request_.changing.size(); ++i) {
      Origin& origin = origins_[request_.changing[i]];
      const Origin next = std::min(origin, origin_of(graph_.fetches[i].source));
      has_changed |= std::exchange(origin, next) != next;
    }
    return has_changed;
  }

  void trace(int id) {
    const Vertex& vertex = graph_[id];
    if (vertex.kind != Kind::kMerge && !vertex.is_compiled_for_gpu()) return;
    Origin origin = Origin::kHost;
    for (const Vertex::Input& input : vertex.inputs) {
      if (input.use == Use::kElements) origin = std::min(origin, origin_of(input.source));
    }
    const bool counts = vertex.kind == Kind::kLowered && vertex.node->op().role() == Role::kCompute &&
                        !vertex.node->op().is_stateful() && std::ranges::all_of(vertex.node->outputs(), is_countable);
    origins_[id] = counts || vertex.kind == Kind::kMerge ? origin : Origin::kGpu;
    may_move_[id] = counts && origin != Origin::kGpu && !folds_on_gpu(id);
  }

  // Beside the GPU's work that it measures, shape arithmetic folds away, and that work need not be stored. What only
  // takes its size from there, as a range does, is not folded.
  bool folds_on_gpu(int id) const {
    return decided_[id] && std::ranges::any_of(graph_[id].inputs, [&](const Vertex::Input& input) {
             const Source& source = input.source;
             return input.use != Use::kKnown && is_gpu_work(source) && !may_move_[source.vertex] &&
                    !is_measured_fill(input);
           });
  }

  bool is_gpu_work(const Source& source) const {
    return source.variable == nullptr && graph_[source.vertex].is_compiled_for_gpu();
  }

  // A loop's gradient has such a fill stand for each tensor of which it has kept only the shape. The host can measure
  // one of its own, which is never stored.
  bool is_measured_fill(const Vertex::Input& input) const {
    if (input.use != Use::kMeasured || !is_gpu_work(input.source)) return false;
    const Vertex& producer = graph_[input.source.vertex];
    return producer.kind == Kind::kLowered && producer.node->type() == "Fill" &&
           std::ranges::none_of(producer.inputs, [&](const Vertex::Input& own) { return is_gpu_work(own.source); });
  }

  void copy_measured_fills() {
    for (const int id : order_) {
      if (!may_move_[id] || graph_[id].is_compiled_for_gpu()) continue;
      for (size_t i = 0; i < graph_[id].inputs.size(); ++i) {
        if (!is_measured_fill(graph_[id].inputs[i])) continue;
        const int copy = graph_.add(graph_[graph_[id].inputs[i].source.vertex]);
        move(graph_[copy]);
        graph_[id].inputs[i].source.vertex = copy;
      }
    }
  }

  // A loop's history of its indices stays on the host, where its gradient will check them.
  bool keeps_counter(const Vertex& vertex, size_t input) const {
    return request_.is_in_loop() && !vertex.held.empty() && origin_of(vertex.inputs[input].source) == Origin::kHost &&
           is_counter(vertex.node->inputs()[input]);
  }

  void move_needed_work() {
    std::vector<bool> is_needed(graph_.size());
    for (size_t i = 0; i < request_.changing.size(); ++i) {
      if (origins_[request_.changing[i]] == Origin::kHost) is_needed[graph_.fetches[i].source.vertex] = true;
    }
    if (request_.is_in_loop()) is_needed[graph_.fetches.back().source.vertex] = true;
    for (const int id : std::views::reverse(order_)) {
      Vertex& vertex = graph_[id];
      if (is_needed[id] && may_move_[id]) move(vertex);
      for (size_t i = 0; i < vertex.inputs.size(); ++i) {
        const int producer = vertex.inputs[i].source.vertex;
        if (producer == kNoVertex || (vertex.is_compiled_for_gpu() && decided_[producer])) continue;
        if (Readers::of(vertex, i, {.on_host = is_needed[id]}).on_host || keeps_counter(vertex, i))
          is_needed[producer] = true;
      }
    }
  }

  // A gate in the GPU's region would have the host's work follow that region for no reason.
  void move_gates() {
    const auto is_on_gpu = [&](int id) { return graph_[id].is_compiled_for_gpu(); };
    if (std::ranges::none_of(order_, [&](int id) { return graph_[id].is_compiled() && !is_on_gpu(id); })) return;
    for (const int id : order_) {
      if (graph_[id].kind == Kind::kGate && std::ranges::none_of(graph_.predecessors(id), is_on_gpu)) move(graph_[id]);
    }
  }

  StepGraph& graph_;
  const PlanRequest& request_;
  const Environment& environment_;
  std::vector<int> order_;

  // For each vertex.
  std::vector<bool> decided_;
  std::vector<Origin> origins_;
  std::vector<bool> may_move_;
};

}  // namespace

void move_work_to_host(StepGraph& graph, const PlanRequest& request, const Environment& environment) {
  HostWork(graph, request, environment).run();
}

bool involves_gpus(const StepGraph& graph, const Environment& environment) {
  const auto is_on_gpu = [](const Vertex& vertex) { return !vertex.is_given() && vertex.device->memory() != nullptr; };
  return environment.has_gpus() || (environment.cluster && std::ranges::any_of(graph.vertices, is_on_gpu));
}

}  // namespace tensormill
