// A region waits for all its inputs, and lives or dies whole. So vertices share one only if they have the same device,
// guards and blocking ancestors. As in fusion, stages keep the regions free of cycles.
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string_view>
#include <tuple>

#include "devices/interpreter.h"
#include "runtime/planner.h"
#include "runtime/region_joining.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

// Vertices may share a region if these are equal: device, guards, blockers, being interpreted, being hoisted, the
// phase among other tasks' work, and the selection that sizes them.
using Key = std::tuple<Device*, int, int, bool, bool, int, int>;

// Copying a table of this many elements takes about as long as starting another region.
constexpr int64_t kLargestCopiedTable = 16384;

constexpr std::array<std::string_view, 4> kProducts{"BatchMatMulV2", "Conv2D", "Conv2DBackpropInput", "MatMul"};

// Whether it changes a part of a variable that is too large to copy.
bool updates_part_of_table(const Vertex& vertex) {
  if (vertex.kind != Kind::kLowered || vertex.writes.empty()) return false;
  const Shape& shape = vertex.writes.front()->declared_shape();
  return (!shape.is_known() || shape.size() > kLargestCopiedTable) && is_partial_update(*vertex.node);
}

// Whether the size of a result depends on data, so that its consumers are bound again and again.
bool varies_in_size(const Vertex& vertex) {
  return vertex.kind == Kind::kKernel && is_pure(vertex) &&
         !std::ranges::all_of(vertex.node->outputs(), [](const Output& output) { return output.shape().is_known(); });
}

// Whether it picks some of its input's elements, as many as the data has it.
bool is_selection(const Vertex& vertex) {
  return vertex.kind == Kind::kKernel && (vertex.node->type() == "Unique" || vertex.node->type() == "Where");
}

class Partitioner {
 public:
  Partitioner(const StepGraph& graph, const PlanRequest& request, Environment& environment)
      : graph_(graph),
        request_(request),
        environment_(environment),
        has_gpus_(involves_gpus(graph, environment)),
        conditions_(graph),
        order_(graph.topological_order()),
        task_of_(graph.size(), kNoTask) {}

  Plan run() && {
    plan_.environment = &environment_;
    for (const Vertex& vertex : graph_.vertices) {
      plan_.may_block |= vertex.may_block();
      plan_.writes.insert(plan_.writes.end(), vertex.writes.begin(), vertex.writes.end());
    }
    written_.insert(plan_.writes.begin(), plan_.writes.end());
    for (int id = 0; id < graph_.size() && graph_[id].kind == Kind::kFeed; ++id) slot_of({id});
    const std::vector<std::vector<int>> members = group();
    find_exports();
    if (has_gpus_) find_readers();
    for (const std::vector<int>& ids : members) {
      plan_.tasks.push_back(graph_[ids.front()].is_compiled() ? region_task(ids) : lone_task(ids.front()));
      if (graph_[ids.front()].is_hoisted) mark_hoisted(plan_.tasks.back());
    }
    link(members);
    for (const auto& [source, gate, output] : graph_.fetches) {
      plan_.fetches.push_back({operand_for(source), gate == kNoVertex ? kNoTask : task_of_[gate], output});
    }
    if (has_gpus_) {
      plan_.readers.resize(slots_.size());
      for (const auto& [source, slot] : slots_) plan_.readers[slot] = readers_[source];
    }
    return std::move(plan_);
  }

 private:
  // Strings and the like run in the interpreter, which must not slow the numbers beside them.
  bool needs_interpreter(const Vertex& vertex) const {
    if (vertex.kind == Kind::kSnapshot) {
      // In a swap, it may read an earlier snapshot.
      const Source& source = vertex.inputs.front().source;
      return source.variable != nullptr ? !is_compilable(source.variable->dtype())
                                        : needs_interpreter(graph_[source.vertex]);
    }
    if (vertex.kind != Kind::kLowered) return false;
    for (size_t i = 0; i < vertex.inputs.size(); ++i) {
      const DType dtype = vertex.node->inputs()[i].dtype();
      // The op's other inputs or its outputs have the dtype of a handle's variable.
      if (vertex.inputs[i].use != ArgDef::Use::kMeasured && dtype != DType::kResource && !is_compilable(dtype))
        return true;
    }
    return !std::ranges::all_of(vertex.node->outputs(),
                                [](const Output& output) { return is_compilable(output.dtype()); });
  }

  // The vertices of each task, in order.
  std::vector<std::vector<int>> group() {
    // Joining costs planning time, and pays where regions are started often or dearly.
    const bool joins = request_.then != nullptr || has_gpus_ || environment_.cluster;
    const std::vector<int> phases =
        environment_.cluster ? concurrent_phases(graph_, order_) : std::vector<int>(graph_.size());
    const std::vector<int> selections = nearest_selections();
    std::vector<Key> keys(graph_.size());
    std::vector<int> stages(graph_.size());
    std::vector<bool> decided(graph_.size());
    absl::flat_hash_map<std::pair<Key, int>, int> regions;
    absl::flat_hash_map<const Variable*, int> partial_updates;  // The latest of each table.
    std::vector<std::vector<int>> members;
    std::vector<TaskEdge> edges;
    for (int id : order_) {
      const Vertex& vertex = graph_[id];
      decided[id] = is_decided_by_shapes(vertex, decided);
      if (vertex.is_given()) continue;
      keys[id] = {
          vertex.device, conditions_.guards[id], conditions_.blockers[id], needs_interpreter(vertex), vertex.is_hoisted,
          phases[id],    selections[id]};
      const auto follow = [&](int earlier, bool may_share) {
        if (graph_[earlier].is_given()) return;
        may_share &= vertex.is_compiled() && graph_[earlier].is_compiled() && keys[earlier] == keys[id];
        stages[id] = std::max(stages[id], stages[earlier] + (may_share ? 0 : 1));
        if (joins) edges.push_back({earlier, id, may_share});
      };
      for (int predecessor : graph_.predecessors(id)) follow(predecessor, true);
      for (const auto& [source, use, is_reference] : vertex.inputs) {
        // A size that depends on data ends the region.
        if (use == ArgDef::Use::kKnown) follow(source.vertex, decided[source.vertex]);
        // A region stores its variables last of all, so it could show a table's new value only in a copy.
        const auto update = partial_updates.find(source.variable);
        if (update != partial_updates.end() && use == ArgDef::Use::kElements) follow(update->second, false);
      }
      if (updates_part_of_table(vertex)) {
        for (const Variable* variable : vertex.writes) partial_updates[variable] = id;
      }

      const int next = static_cast<int>(members.size());
      task_of_[id] = vertex.is_compiled() ? regions.try_emplace({keys[id], stages[id]}, next).first->second : next;
      if (task_of_[id] == next) members.emplace_back();
      members[task_of_[id]].push_back(id);
    }
    if (!joins) return members;

    const std::vector<bool> varying = request_.then != nullptr ? std::vector<bool>(graph_.size()) : find_varying();
    std::vector<StagedTask> tasks;
    absl::flat_hash_map<std::pair<Key, bool>, int> kinds;
    for (const std::vector<int>& ids : members) {
      const bool varies = std::ranges::any_of(ids, [&](int id) { return varying[id]; });
      const int kind = kinds.try_emplace({keys[ids.front()], varies}, kinds.size()).first->second;
      tasks.push_back({stages[ids.front()], graph_[ids.front()].is_compiled() ? kind : StagedTask::kAlone});
    }
    for (TaskEdge& edge : edges) edge = {task_of_[edge.from], task_of_[edge.to], edge.may_share};
    return regroup(join_regions(tasks, edges));
  }

  // A region that took the sizes of several selections, such as the rows that a step updates in each of its tables,
  // would be bound for every combination of them: in nearly every step. So each vertex goes with the nearest before it.
  std::vector<int> nearest_selections() const {
    std::vector<int> nearest(graph_.size(), kNoVertex);
    if (std::ranges::count_if(graph_.vertices, is_selection) < 2) return nearest;
    std::vector<int> distances(graph_.size(), graph_.size());
    for (const int id : order_) {
      if (is_selection(graph_[id])) {
        nearest[id] = id;
        distances[id] = 0;
      }
      for (const Vertex::Input& input : graph_[id].inputs) {
        if (input.source.variable != nullptr || distances[input.source.vertex] + 1 >= distances[id]) continue;
        nearest[id] = nearest[input.source.vertex];
        distances[id] = distances[input.source.vertex] + 1;
      }
    }
    return nearest;
  }

  // The vertices whose shapes may change in every step. Steadier work must not be bound again with them.
  std::vector<bool> find_varying() const {
    std::vector<bool> varying(graph_.size());
    for (const int id : order_) {
      varying[id] =
          varies_in_size(graph_[id]) || std::ranges::any_of(graph_[id].inputs, [&](const Vertex::Input& input) {
            return input.source.variable == nullptr && varying[input.source.vertex];
          });
    }
    return varying;
  }

  std::vector<std::vector<int>> regroup(const std::vector<int>& hosts) {
    absl::flat_hash_map<int, int> numbers;
    std::vector<std::vector<int>> members;
    for (int id : order_) {
      if (task_of_[id] == kNoTask) continue;
      task_of_[id] = numbers.try_emplace(hosts[task_of_[id]], numbers.size()).first->second;
      members.resize(numbers.size());
      members[task_of_[id]].push_back(id);
    }
    return members;
  }

  void mark_hoisted(Task& task) {
    task.is_hoisted = true;
    for (const Operand& input : task.inputs) {
      if (input.variable != nullptr) plan_.hoisted_reads.push_back(input.variable);
    }
  }

  // Gives a slot to each value that leaves its task.
  void find_exports() {
    exports_.resize(graph_.size());
    const auto note = [&](const Source& source, int consumer) {
      if (source.variable != nullptr || graph_[source.vertex].is_given() || task_of_[source.vertex] == consumer) return;
      if (!slots_.contains(source)) exports_[source.vertex].push_back(source.index);
      slot_of(source);
      int& only = only_consumers_.try_emplace(source, consumer).first->second;
      if (only != consumer) only = kNoTask;
    };
    for (int id = 0; id < graph_.size(); ++id) {
      for (const Vertex::Input& input : graph_[id].inputs) note(input.source, task_of_[id]);
    }
    for (const StepGraph::Fetch& fetch : graph_.fetches) note(fetch.source, kNoTask);
  }

  void find_readers() {
    const auto guards_of = [&](int id) -> const FactSets::Facts& { return conditions_.sets[conditions_.guards[id]]; };
    for (const StepGraph::Fetch& fetch : graph_.fetches) {
      const bool is_carried = request_.is_in_loop() && &fetch != &graph_.fetches.back();
      readers_[fetch.source] |= {.on_host = !is_carried, .is_open = is_carried};
    }
    for (const int id : std::views::reverse(order_)) {
      for (size_t i = 0; i < graph_[id].inputs.size(); ++i) {
        const Source& source = graph_[id].inputs[i].source;
        if (source.variable != nullptr || task_of_[source.vertex] == task_of_[id]) continue;
        Readers readers = Readers::of(graph_[id], i, readers_[Source{id}]);
        // What only a branch reads, such as the data of an assertion, is fetched if the branch is taken.
        readers.is_open |= readers.on_host && !std::ranges::includes(guards_of(source.vertex), guards_of(id));
        readers_[source] |= readers;
      }
    }
  }

  int slot_of(const Source& source) {
    const auto [entry, is_new] = slots_.try_emplace(source, static_cast<int>(slots_.size()));
    if (is_new) plan_.use_counts.push_back(0);
    return entry->second;
  }

  Operand operand_for(const Source& source) {
    if (source.variable != nullptr) return {.variable = source.variable};
    const Vertex& producer = graph_[source.vertex];
    if (producer.kind == Kind::kConstant) return {.constant = producer.constant};
    const int slot = slot_of(source);
    ++plan_.use_counts[slot];
    return {.slot = slot};
  }

  bool is_spare(const Source& source, const Device& reader) const {
    if (source.variable != nullptr || graph_[source.vertex].is_given()) return false;
    const Vertex& producer = graph_[source.vertex];
    return (producer.kind == Kind::kKernel || !are_in_one_task(*producer.device, reader)) && !producer.is_hoisted &&
           only_consumers_.at(source) != kNoTask;
  }

  // A copy from another device may be older than the revision that the region goes on to read.
  bool is_steady(Variable* variable, const Device& reader) const {
    if (variable == nullptr || written_.contains(variable)) return false;
    return variable->device().memory() == nullptr || &variable->device() == &reader;
  }

  // Whether it is a product in a loop, whose second operand is one tensor in all iterations.
  bool has_invariant_weights(const Vertex& vertex) const {
    if (request_.then == nullptr || vertex.kind != Kind::kLowered) return false;
    if (std::ranges::count(kProducts, vertex.node->type()) == 0 || vertex.inputs[1].source.variable != nullptr)
      return false;
    const int id = vertex.inputs[1].source.vertex;
    if (graph_[id].kind == Kind::kFeed) return std::ranges::count(request_.changing, id) == 0;
    return !graph_[id].is_given() && graph_[id].is_hoisted;
  }

  Task lone_task(int id) {
    const Vertex& vertex = graph_[id];
    Task task{.kind = vertex.kind,
              .node = vertex.node,
              .device = vertex.device,
              .loop = vertex.loop,
              .kernel = vertex.kernel,
              .taken_if = vertex.taken_if};
    for (const Vertex::Input& input : vertex.inputs) task.inputs.push_back(operand_for(input.source));
    for (size_t i = 0; i < vertex.held.size(); ++i) task.inputs[i].is_held = vertex.held[i];
    const bool is_transfer = vertex.kind == Kind::kSend || vertex.kind == Kind::kRecv;
    const int output_count = vertex.kind == Kind::kBranch ? 0 : (is_transfer ? 1 : vertex.node->output_count());
    for (int index = 0; index < output_count; ++index) task.outputs.push_back(slot_of({id, index}));
    if (vertex.kind == Kind::kMerge) {
      for (int gate : vertex.controls) task.merge_gates.push_back(task_of_[gate]);
    }
    return task;
  }

  Task region_task(const std::vector<int>& ids) {
    Task task{.node = graph_[ids.front()].node, .device = graph_[ids.front()].device};
    Recipe recipe{.device = task.device};
    absl::flat_hash_map<Source, int> registers;
    const auto register_of = [&](const Source& source) {
      const auto [entry, is_new] = registers.try_emplace(source, recipe.register_count);
      if (!is_new) return entry->second;
      if (Operand operand = operand_for(source); operand.constant) {
        recipe.constants.emplace_back(recipe.register_count, std::move(operand.constant));
      } else {
        recipe.inputs.push_back({.reg = recipe.register_count,
                                 .variable = source.variable,
                                 .is_spare = is_spare(source, *task.device),
                                 .is_steady = is_steady(source.variable, *task.device)});
        task.inputs.push_back(std::move(operand));
      }
      return recipe.register_count++;
    };

    for (int id : ids) {
      const Vertex& vertex = graph_[id];
      if (vertex.kind == Kind::kGate) continue;
      Recipe::Op op{.node = vertex.node, .is_snapshot = vertex.kind == Kind::kSnapshot};
      for (const Vertex::Input& input : vertex.inputs)
        op.inputs.push_back({register_of(input.source), input.use, input.is_reference});
      if (!vertex.is_hoisted && has_invariant_weights(vertex)) {
        std::ranges::find(recipe.inputs, op.inputs[1].reg, &Recipe::Input::reg)->is_steady = true;
      }
      op.first_output = recipe.register_count;
      for (int index = 0; index < op.output_count(); ++index)
        registers.emplace(Source{id, index}, recipe.register_count++);
      for (int index : exports_[id]) {
        recipe.outputs.push_back({op.first_output + index, static_cast<int>(recipe.ops.size()),
                                  readers_[Source{id, index}].are_all_on_host()});
        task.outputs.push_back(slot_of({id, index}));
      }
      recipe.ops.push_back(std::move(op));
    }
    if (!recipe.ops.empty()) task.region = std::make_unique<Region>(std::move(recipe), environment_);
    return task;
  }

  void link(const std::vector<std::vector<int>>& members) {
    for (int task = 0; task < std::ssize(members); ++task) {
      std::map<int, bool> kills;  // For each predecessor.
      for (int id : members[task]) {
        for (int earlier : graph_[id].after) kills.try_emplace(task_of_[earlier], false);
        for (int dependency : graph_.dependencies(id)) kills[task_of_[dependency]] = graph_[id].kind != Kind::kMerge;
      }
      kills.erase(task);
      kills.erase(kNoTask);
      for (const auto& [predecessor, dies_too] : kills) plan_.tasks[predecessor].successors.push_back({task, dies_too});
      plan_.predecessor_counts.push_back(static_cast<int>(kills.size()));
    }
  }

  const StepGraph& graph_;
  const PlanRequest& request_;
  Environment& environment_;
  bool has_gpus_;
  Conditions conditions_;
  std::vector<int> order_;
  Plan plan_;
  std::vector<int> task_of_;
  std::vector<StepGraph::Ids> exports_;  // For each vertex, which outputs.
  absl::flat_hash_map<Source, int> slots_;
  absl::flat_hash_map<Source, int> only_consumers_;  // The task, or kNoTask if there are several or it is fetched.
  absl::flat_hash_map<Source, Readers> readers_;     // In other tasks.
  absl::flat_hash_set<Variable*> written_;
};

}  // namespace

Plan partition(const StepGraph& graph, const PlanRequest& request, Environment& environment) {
  return Partitioner(graph, request, environment).run();
}

}  // namespace tensormill
