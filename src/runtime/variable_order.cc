// The rules are in docs/architecture.md. A vertex reads whatever its variable holds when it runs, so order is all that
// is needed: write k, then the readers that depend on no later write, then write k + 1. The consumers of a
// ReadVariableOp are such readers too, of the version at its gate, which becomes a snapshot if they cannot be in time.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "runtime/planner.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

bool is_assign(const Vertex& vertex) {
  return vertex.kind == Kind::kLowered && vertex.node->op().role() == Role::kAssign;
}

bool is_initializer(const Vertex& vertex) {
  return is_assign(vertex) && vertex.node->name() == vertex.node->input(0).node->name() + "/Assign";
}

// Marks the chosen vertices and all that they depend on. Pruning leaves each vertex after its dependencies.
std::vector<bool> ancestors_of(const StepGraph& graph, absl::FunctionRef<bool(const Vertex&)> is_chosen) {
  std::vector<bool> marks(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!marks[id] && !is_chosen(graph[id])) continue;
    marks[id] = true;
    for (int dependency : graph.dependencies(id)) marks[dependency] = true;
  }
  return marks;
}

// An initializer that reads another variable runs after that one's. The new edges lead from older nodes to newer ones,
// and so make no cycle.
void follow_initializers(StepGraph& graph) {
  absl::flat_hash_map<Variable*, int> initializers;
  for (int id = 0; id < graph.size(); ++id) {
    if (is_initializer(graph[id])) initializers.emplace(graph[id].writes.front(), id);
  }
  const std::vector<bool> initializes = ancestors_of(graph, is_initializer);
  for (int id = 0; id < graph.size(); ++id) {
    for (const Vertex::Input& input : graph[id].inputs) {
      const auto found = initializers.find(input.source.variable);
      const int reader = input.source.read_at != kNoVertex ? input.source.read_at : id;
      if (initializes[id] && found != initializers.end() &&
          graph[found->second].node->id() < graph[reader].node->id()) {
        graph[reader].controls.push_back(found->second);
      }
    }
  }
}

class VariableOrderer {
 public:
  explicit VariableOrderer(StepGraph& graph)
      : graph_(graph), conditions_(graph), leads_to_blocking_(ancestors_of(graph, std::mem_fn(&Vertex::may_block))) {}

  std::set<LoopRead> run() && {
    const std::vector<int> order = order_with_writes_last();
    std::vector<int> seen(graph_.size());  // For each vertex, how many writes of each variable it follows.
    std::vector<Read> reads;
    for (int id : order) {
      StepGraph::Ids inherited = graph_.dependencies(id);
      for (int& dependency : inherited) dependency = seen[dependency];
      seen[id] = versions_.join(inherited);
      collect_reads(id, seen, reads);
      seen[id] = versions_.join({&seen[id], 1}, append_writes(id));
    }
    for (Read& read : reads) {
      if (read.gate != kNoVertex && may_miss_version(read)) copy_at_gate(read);
    }
    hold_back_writes(reads);
    return std::move(late_);
  }

 private:
  struct History {
    int number;
    std::vector<int> writes;
  };

  // An input that must be read after `version` writes, and before the next.
  struct Read {
    int vertex;
    size_t input;
    int version;
    int gate = kNoVertex;  // That of its ReadVariableOp.
  };

  Variable* variable_of(const Read& read) const { return graph_[read.vertex].inputs[read.input].source.variable; }

  History& history_of(Variable* variable) {
    return histories_.try_emplace(variable, History{static_cast<int>(histories_.size())}).first->second;
  }

  // Writes wait as long as they can: then come assigns, the updates that assigns need, and the other updates.
  std::vector<int> order_with_writes_last() const {
    const std::vector<bool> leads_to_assign = ancestors_of(graph_, is_assign);
    return graph_.topological_order([&](int id) -> int64_t {
      const Vertex& vertex = graph_[id];
      if (vertex.writes.empty()) return 0;
      const int64_t rank = is_assign(vertex) ? 1 : (leads_to_assign[id] ? 2 : 3);
      return (rank << 32) + vertex.node->id();
    });
  }

  FactSets::Facts append_writes(int id) {
    FactSets::Facts made;
    for (Variable* variable : graph_[id].writes) {
      auto& [number, writes] = history_of(variable);
      if (!writes.empty() && writes.back() == id) continue;
      if (!writes.empty() && may_wait_for(id, writes.back())) graph_[id].after.push_back(writes.back());
      writes.push_back(id);
      made.emplace_back(number, static_cast<int>(writes.size()));
    }
    return made;
  }

  void collect_reads(int id, const std::vector<int>& seen, std::vector<Read>& reads) {
    for (size_t i = 0; i < graph_[id].inputs.size(); ++i) {
      const int gate = std::exchange(graph_[id].inputs[i].source.read_at, kNoVertex);
      const auto [source, use, is_reference] = graph_[id].inputs[i];
      if (source.variable == nullptr) continue;
      if (is_reference && std::ranges::count(graph_[id].writes, source.variable) > 0) {
        if (gate != kNoVertex) late_.emplace(graph_[id].node, source.variable);
        continue;
      }
      const FactSets::Facts& versions = versions_[seen[gate != kNoVertex ? gate : id]];
      const int number = history_of(source.variable).number;
      const auto fact = std::ranges::lower_bound(versions, number, {}, [](const auto& pair) { return pair.first; });
      Read read{id, i, fact != versions.end() && fact->first == number ? fact->second : 0, gate};
      if (is_reference || reads_directly(*graph_[id].device, source.variable->device())) {
        reads.push_back(read);
      } else if (gate != kNoVertex) {
        copy_at_gate(reads.emplace_back(read));
      } else {
        read_remotely(read, reads);
      }
    }
  }

  // Whether the variable may change before the consumer runs, in a way that holding back a write cannot prevent: the
  // write must not wait, or the step lets another thread act between the read and its consumer.
  bool may_miss_version(const Read& read) {
    const std::vector<int>& writes = history_of(variable_of(read)).writes;
    if (read.version < std::ssize(writes) && !may_wait_for(writes[read.version], read.vertex)) return true;
    const int blockers = conditions_.blockers[read.vertex];
    if (!leads_to_blocking_[read.gate] || blockers == conditions_.blockers[read.gate]) return false;
    const auto [ancestors, is_new] = before_blockers_.try_emplace(blockers);
    if (is_new) {
      ancestors->second = ancestors_of(graph_, [&](const Vertex& vertex) {
        return std::ranges::binary_search(conditions_.sets[blockers], std::pair<int, int>(&vertex - &graph_[0], 0));
      });
    }
    return ancestors->second[read.gate];
  }

  // Has the consumer take a copy that is made where its ReadVariableOp stands. That becomes the read.
  void copy_at_gate(Read& read) {
    Vertex::Input& input = graph_[read.vertex].inputs[read.input];
    if (input.is_reference) {
      late_.emplace(graph_[read.vertex].node, input.source.variable);
      return;
    }
    graph_[read.gate].kind = Kind::kSnapshot;
    graph_[read.gate].inputs = {{std::exchange(input.source, {read.gate})}};
    read = {read.gate, 0, read.version};
  }

  // Consumers on other devices share a snapshot that runs under their conditions, so never above a blocking op of
  // theirs.
  void read_remotely(const Read& read, std::vector<Read>& reads) {
    const int guards = conditions_.guards[read.vertex];
    const int blockers = conditions_.blockers[read.vertex];
    const auto [entry, is_new] =
        remote_reads_.try_emplace({variable_of(read), read.version, guards, blockers}, kNoVertex);
    if (is_new) {
      const int id = entry->second = add_snapshot(read);
      for (const auto& guard : conditions_.sets[guards]) graph_[id].controls.push_back(guard.first);
      for (const auto& blocker : conditions_.sets[blockers]) graph_[id].after.push_back(blocker.first);
      conditions_.blockers.resize(graph_.size(), blockers);
      reads.push_back({id, 0, read.version});
    }
    graph_[read.vertex].inputs[read.input].source = {entry->second};
  }

  int add_snapshot(const Read& read) {
    Variable* const variable = variable_of(read);
    Vertex snapshot{Kind::kSnapshot, graph_[read.vertex].node, &variable->device(), {{Source{.variable = variable}}}};
    if (read.version > 0) snapshot.after.push_back(history_of(variable).writes[read.version - 1]);
    return graph_.add(std::move(snapshot));
  }

  // A write must not wait for a blocking op that it does not depend on, if it may be the one to unblock it.
  bool may_wait_for(int write, int other) const {
    const FactSets& sets = conditions_.sets;
    return !leads_to_blocking_[write] ||
           (!graph_[other].may_block() &&
            std::ranges::includes(sets[conditions_.blockers[write]], sets[conditions_.blockers[other]]));
  }

  // Plays the step through, holding each write back for the readers of the value that it ends. When nothing else can
  // run, as in a swap, the first write that is held lets its readers take a snapshot instead.
  void hold_back_writes(const std::vector<Read>& reads) {
    const int count = graph_.size();
    std::vector<StepGraph::Ids> successors(count);
    std::vector<StepGraph::Ids> held_by(count);
    std::vector<std::vector<Read>> holders(count);
    std::vector<size_t> waiting(count);
    std::vector<int> holds(count);
    for (const Read& read : reads) {
      const std::vector<int>& writes = history_of(variable_of(read)).writes;
      if (read.version == std::ssize(writes)) continue;
      const int write = writes[read.version];
      if (write == read.vertex || !may_wait_for(write, read.vertex)) continue;
      held_by[read.vertex].push_back(write);
      holders[write].push_back(read);
      ++holds[write];
    }

    std::set<std::pair<bool, int>> ready;  // Those that are held come last.
    for (int id = 0; id < count; ++id) {
      for (int predecessor : graph_.predecessors(id)) {
        successors[predecessor].push_back(id);
        ++waiting[id];
      }
      if (waiting[id] == 0) ready.emplace(holds[id] > 0, id);
    }
    std::vector<bool> has_run(count);
    while (!ready.empty()) {
      const int id = ready.extract(ready.begin()).value().second;
      for (Read& read : holders[id]) {
        if (!has_run[read.vertex] && read.gate != kNoVertex && has_run[read.gate]) copy_at_gate(read);
        if (has_run[read.vertex]) {
          graph_[id].after.push_back(read.vertex);
        } else if (!graph_[read.vertex].inputs[read.input].is_reference) {
          const int snapshot = add_snapshot(read);
          graph_[read.vertex].inputs[read.input].source = {snapshot};
          graph_[id].after.push_back(snapshot);
        } else if (graph_[read.vertex].kind == Kind::kLoop) {
          late_.emplace(graph_[read.vertex].node, variable_of(read));
        }
      }
      has_run[id] = true;
      for (int write : held_by[id]) {
        if (--holds[write] == 0 && ready.erase({true, write}) > 0) ready.emplace(false, write);
      }
      for (int successor : successors[id]) {
        if (--waiting[successor] == 0) ready.emplace(holds[successor] > 0, successor);
      }
    }
  }

  StepGraph& graph_;
  Conditions conditions_;
  std::vector<bool> leads_to_blocking_;
  FactSets versions_;
  std::set<LoopRead> late_;
  absl::flat_hash_map<int, std::vector<bool>> before_blockers_;  // For each set of blockers, their ancestors.
  std::map<Variable*, History> histories_;
  absl::flat_hash_map<std::tuple<Variable*, int, int, int>, int> remote_reads_;
};

}  // namespace

std::set<LoopRead> order_variables(StepGraph& graph) {
  follow_initializers(graph);
  return VariableOrderer(graph).run();
}

}  // namespace tensormill
