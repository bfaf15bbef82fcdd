#include "runtime/planner.h"

#include <algorithm>

#include "base/counters.h"
#include "base/dump.h"
#include "graph/holding_kernels.h"
#include "graph/moving_slices.h"
#include "graph/unsupported.h"
#include "runtime/placer.h"
#include "runtime/revision.h"

namespace tensormill {
namespace {

std::unique_ptr<const Region> in_place_region(const LoopPlan& loop, Environment& environment) {
  const Plan& body = *loop.body;
  if (loop.changing.empty() || std::ranges::count(body.tasks, false, &Task::is_hoisted) != 1) return nullptr;
  const Task& task = body.first_repeated_task();
  if (!task.region) return nullptr;
  Recipe recipe = task.region->recipe();
  const std::vector<Recipe::Output> outputs = std::exchange(recipe.outputs, {});
  for (size_t i = 0; i < body.fetches.size(); ++i) {
    const size_t output = std::ranges::find(task.outputs, body.fetches[i].operand.slot) - task.outputs.begin();
    if (output == outputs.size()) return nullptr;
    if (i == loop.changing.size()) {
      recipe.outputs.push_back({outputs[output].reg, outputs[output].op, true});
    } else if (const auto input = std::ranges::find(task.inputs, loop.changing[i], &Operand::slot);
               input != task.inputs.end()) {
      recipe.carries.push_back({static_cast<int>(input - task.inputs.begin()), outputs[output].reg});
    } else {
      return nullptr;
    }
  }
  return std::make_unique<Region>(std::move(recipe), environment);
}

// Before any other error, and all at once, since each may take its user a new version to mend.
void refuse_unsupported_nodes(const Signature& signature) {
  if (signature.fetches.empty() && signature.targets.empty()) return;
  const Node& any = signature.fetches.empty() ? *signature.targets.front() : *signature.fetches.front().node;
  if (has_unsupported_nodes(any.graph())) require_supported(needed_nodes(signature));
}

Plan make_whole_plan(PlanRequest request, Environment& environment) {
  if (request.needed == nullptr) refuse_unsupported_nodes(request.signature);
  StepGraph graph;
  Placement placement;
  const auto prune_and_place = [&] {
    graph = prune(request, environment);
    if (environment.cluster && !request.is_function()) placement = place_by_cost(graph, environment);
  };
  prune_and_place();
  // A loop that reads through a handle takes no copy, so it may be named again.
  for (std::set<LoopRead> late = order_variables(graph); !std::ranges::includes(request.copied, late);
       late = order_variables(graph)) {
    request.copied.merge(late);
    prune_and_place();
  }
  lower_shape_arithmetic(graph);
  add_transfers(graph);
  free_moving_slices(graph);
  if (involves_gpus(graph, environment)) move_work_to_host(graph, request, environment);
  if (environment.cluster) shorten_crossings(graph, request, environment.host());
  order_collectives(graph);
  if (environment.cluster) pace_updates(graph, request, environment.host());
  if (request.then != nullptr && !(environment.cluster && spans_tasks(graph)))
    hoist_invariants(graph, request.changing);
  dump("step", graph);
  if (environment.options.logs_placement && !request.is_function()) {
    log_placement(graph, needed_nodes(request.signature), environment);
  }
  Plan plan = partition(graph, request, environment);
  for (const Output& feed : request.signature.feeds) plan.feeds.push_back({feed, feed.dtype(), feed.shape()});
  if (placement.lacks_shapes) plan.revision = std::make_shared<Revision>(request.signature);
  plan.placement = std::move(placement);
  ++counters().plans;
  return plan;
}

}  // namespace

std::shared_ptr<const Plan> make_plan(PlanRequest request, Environment& environment) {
  try {
    return std::make_shared<Plan>(split_into_shares(make_whole_plan(request, environment), environment));
  } catch (const ScatteredObjects& scattered) {
    request.home_of_lists = scattered.home;
    return make_plan(std::move(request), environment);
  }
}

std::shared_ptr<const LoopPlan> make_loop_plan(const PlanRequest& test, PlanRequest body, Environment& environment) {
  auto loop = std::make_shared<LoopPlan>();
  body.then = &test.signature;
  Plan first = make_whole_plan(test, environment);
  Plan next = make_whole_plan(body, environment);
  loop->host =
      &environment.devices_beside(next.tasks.empty() ? *body.default_device : *next.tasks.front().device).host();
  if (!runs_within(first, *loop->host) || !runs_within(next, *loop->host)) {
    // Each iteration is then a run of its own, which the session starts.
    loop->host = &environment.host();
    first = split_into_shares(std::move(first), environment);
    next = split_into_shares(std::move(next), environment);
  }
  loop->cond = std::make_shared<Plan>(std::move(first));
  loop->body = std::make_shared<Plan>(std::move(next));
  loop->changing = body.changing;
  loop->in_place = in_place_region(*loop, environment);
  return loop;
}

void lower_shape_arithmetic(StepGraph& graph) {
  std::vector<bool> decided(graph.size());
  const auto is_decided = [&](const Vertex::Input& input) {
    return input.source.variable == nullptr && decided[input.source.vertex];
  };
  // Only snapshots come after their consumers, and those are never decided.
  for (int id = 0; id < graph.size(); ++id) {
    Vertex& vertex = graph[id];
    if (vertex.kind == Vertex::Kind::kKernel && vertex.node->op().lowering() &&
        std::ranges::count(vertex.inputs, ArgDef::Use::kKnown, &Vertex::Input::use) > 0 &&
        std::ranges::all_of(vertex.inputs, is_decided)) {
      vertex.kind = Vertex::Kind::kLowered;
      vertex.held.clear();
    }
    decided[id] = is_decided_by_shapes(vertex, decided);
  }
}

void add_transfers(StepGraph& graph) {
  absl::flat_hash_map<std::pair<Source, Device*>, int> received;
  const int count = graph.size();
  for (int id = 0; id < count; ++id) {
    for (size_t i = 0; i < graph[id].inputs.size(); ++i) {
      const Source source = graph[id].inputs[i].source;
      Device* const device = graph[id].device;
      if (source.variable != nullptr || graph[source.vertex].is_given()) continue;
      const Device& origin = *graph[source.vertex].device;
      if (reads_directly(*device, origin) || !are_in_one_task(*device, origin)) continue;

      const auto [recv, is_new] = received.try_emplace({source, device}, kNoVertex);
      if (is_new) {
        Node* const node = graph[source.vertex].node;
        const int send = graph.add({Vertex::Kind::kSend, node, graph[source.vertex].device, {{source}}});
        recv->second = graph.add({Vertex::Kind::kRecv, node, device, {{Source{send}}}});
      }
      graph[id].inputs[i].source = {recv->second};
    }
  }
}

void free_moving_slices(StepGraph& graph) {
  std::vector<bool> decided(graph.size());
  for (int id : graph.topological_order()) {
    Vertex& vertex = graph[id];
    if (vertex.kind == Vertex::Kind::kLowered && vertex.inputs.size() > 1 &&
        vertex.inputs[1].use == ArgDef::Use::kKnown && !decided[vertex.inputs[1].source.vertex]) {
      if (has_only_indices(*vertex.node)) {
        vertex.inputs[1].use = vertex.inputs[2].use = ArgDef::Use::kElements;
      } else if (const OpDef::Kernel* kernel = vertex.node->op().kernel_for(kMovingSliceKernel)) {
        vertex.kind = Vertex::Kind::kKernel;
        vertex.kernel = kernel;
        vertex.held = held_inputs(*vertex.node);
      }
    }
    decided[id] = is_decided_by_shapes(vertex, decided);
  }
}

}  // namespace tensormill
