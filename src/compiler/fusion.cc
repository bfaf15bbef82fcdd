// Each instruction gets a stage. An edge that passes through memory leads to a later stage, and one that can pass
// through a register need not. Instructions fuse only within a stage, so no group can come to depend on itself.
#include "compiler/fusion.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>

#include "compiler/storage.h"

namespace tensormill::ir {
namespace {

// Longer bodies spill registers and compile slowly, and save next to no memory traffic.
constexpr size_t kLargestGroup = 256;

// Testing the parts of a concatenation against each other is quadratic.
constexpr int kMostJoinedWrites = 16;

bool is_in_a_loop(const Instruction& instruction) {
  return instruction.is_elementwise() || instruction.opcode == Opcode::kWrite;
}

bool is_work(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return (is_in_a_loop(instruction) && instruction.size > 0) || opcode == Opcode::kDot ||
         opcode == Opcode::kConvolution || opcode == Opcode::kCheck;
}

bool is_plain_write(const Instruction& instruction) {
  return instruction.opcode == Opcode::kWrite && instruction.fn == Fn::kCopy && instruction.offsets() == kNoId;
}

// Whether two layouts have one pattern, and never meet.
bool interleave(const Layout& a, const Layout& b) {
  if (a.extents != b.extents || a.strides != b.strides) return false;
  Layout both = a;
  both.extents.push_back(2);
  both.strides.push_back(b.base - a.base);
  return both.is_injective();
}

class Fuser {
 public:
  explicit Fuser(const Program& program)
      : program_(program),
        roots_(storage_roots(program)),
        first_write_(program.size(), kNoId),
        joins_base_(program.size()),
        stages_(program.size()),
        leaders_(program.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  std::vector<Group> run() && {
    for (Id id = 0; id < program_.size(); ++id) {
      if (is_update(id) && program_[id].operands[0] == roots_[id]) first_write_[roots_[id]] = id;
    }
    for (Id id = 0; id < program_.size(); ++id) {
      if (is_work(program_[id])) add_edges(id);
    }
    stage_early();
    sink_elementwise();
    join_neighbours();
    return groups();
  }

 private:
  struct Edge {
    Id from;
    Id to;
    bool is_fusible;
  };

  bool is_update(Id id) const { return roots_[id] != id && program_[roots_[id]].opcode == Opcode::kInput; }

  void add_edges(Id id) {
    const Instruction& instruction = program_[id];
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      Id source = instruction.operands[i];
      if (program_[source].opcode == Opcode::kIota) continue;
      const bool in_step = !instruction.needs_stored(i) && !program_[source].is_view();
      if (program_[source].is_view()) source = program_[source].operands[0];

      if (instruction.opcode == Opcode::kWrite && i == 0) {
        joins_base_[id] = can_join_base(id);
        if (is_work(program_[source])) edges_.push_back({source, id, joins_base_[id]});
      } else if (is_work(program_[source])) {
        edges_.push_back({source, id, in_step && program_[source].is_elementwise()});
      } else if (const Id update = first_write_[source]; update != kNoId) {
        // A loop may overwrite the very element that it has just read.
        const Instruction& write = program_[update];
        const bool streams = in_step && is_plain_write(write) && write.layout().is_identity(write.size);
        edges_.push_back({id, update, streams || (i == 0 && gathers_for(instruction, write))});
      }
    }
  }

  // Whether a read takes the very elements that a write replaces, each once.
  bool gathers_for(const Instruction& read, const Instruction& write) const {
    if (read.opcode != Opcode::kRead || !write.is_injective || read.layout() != write.layout()) return false;
    const Instruction& offsets = program_[write.offsets()];
    const bool is_copy = offsets.opcode == Opcode::kMap && offsets.fn == Fn::kCopy;
    return read.offsets() == (is_copy ? offsets.operands[0] : write.offsets());
  }

  bool can_join_base(Id id) const {
    if (!is_plain_write(program_[id]) || is_update(id)) return false;
    Id earlier = id;
    for (int joined = 1; joined < kMostJoinedWrites; ++joined) {
      earlier = program_[earlier].operands[0];
      if (!is_plain_write(program_[earlier]) || !interleave(program_[earlier].layout(), program_[id].layout())) break;
      if (!joins_base_[earlier]) return true;
    }
    return false;
  }

  // Updates wait for checks, products and the last large loops, which they may join. So a variable and its optimizer's
  // slots meet in one loop. Scalars come last of all, since those loops may read a step count or a learning rate.
  void stage_early() {
    std::ranges::sort(edges_, {}, &Edge::to);
    auto edge = edges_.begin();
    int update_stage = 0;
    for (Id id = 0; id < program_.size(); ++id) {
      if (is_update(id)) stages_[id] = update_stage + (program_[id].size == 1 ? 1 : 0);
      for (; edge != edges_.end() && edge->to == id; ++edge) {
        stages_[id] = std::max(stages_[id], stages_[edge->from] + (edge->is_fusible ? 0 : 1));
      }
      const Instruction& instruction = program_[id];
      if (is_update(id) || !is_work(instruction)) continue;
      if (!is_in_a_loop(instruction)) {
        update_stage = std::max(update_stage, stages_[id] + 1);
      } else if ((instruction.opcode == Opcode::kWrite ? instruction.layout().size() : instruction.size) > 1) {
        update_stage = std::max(update_stage, stages_[id]);
      }
    }
  }

  // Elementwise work moves to its first consumer, where its result may never need storing.
  void sink_elementwise() {
    constexpr int kUnbounded = std::numeric_limits<int>::max();
    std::vector<int> latest(program_.size(), kUnbounded);
    auto edge = edges_.rbegin();
    for (Id id = program_.size() - 1; id >= 0; --id) {
      if (program_[id].is_elementwise() && latest[id] != kUnbounded) stages_[id] = latest[id];
      for (; edge != edges_.rend() && edge->to == id; ++edge) {
        latest[edge->from] = std::min(latest[edge->from], stages_[id] - (edge->is_fusible ? 0 : 1));
      }
    }
  }

  // Within a stage: producers and consumers, loops over one array, and all scalars.
  void join_neighbours() {
    for (const Edge& edge : edges_) {
      if (stages_[edge.from] == stages_[edge.to]) join(edge.from, edge.to);
    }
    absl::flat_hash_map<std::pair<int, Id>, Id> first_reader;
    for (Id id = 0; id < program_.size(); ++id) {
      const Instruction& instruction = program_[id];
      if (!is_in_a_loop(instruction) || instruction.size == 0) continue;
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        const Id operand = instruction.operands[i];
        const bool is_scalar = program_[operand].size == 1;
        if (instruction.needs_stored(i) || (program_[operand].is_view() && !is_scalar)) continue;
        join(id, first_reader.try_emplace({stages_[id], is_scalar ? kNoId : operand}, id).first->second);
      }
    }
  }

  Id leader(Id id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  void join(Id a, Id b) {
    const Id first = leader(a);
    const Id second = leader(b);
    leaders_[std::max(first, second)] = std::min(first, second);
  }

  // Joined instructions are cut into consecutive runs where their layouts or their number demand it.
  std::vector<Group> groups() {
    std::vector<std::tuple<int, Id, Id>> order;
    for (Id id = 0; id < program_.size(); ++id) {
      if (is_work(program_[id])) order.emplace_back(stages_[id], leader(id), id);
    }
    std::ranges::sort(order);

    std::vector<Group> result;
    for (const auto& [stage, first, id] : order) {
      const Dims own = is_in_a_loop(program_[id]) ? loop_extents(program_, program_[id]).value_or(Dims()) : Dims();
      const bool has_room = id != first && result.back().members.size() < kLargestGroup;
      if (std::optional<Dims> shared = has_room ? common_refinement(result.back().extents, own) : std::nullopt) {
        result.back().members.push_back(id);
        result.back().extents = std::move(*shared);
      } else {
        result.push_back({{id}, own});
      }
    }
    return result;
  }

  const Program& program_;
  std::vector<Id> roots_;
  std::vector<Id> first_write_;  // Of each updated input.
  std::vector<bool> joins_base_;
  std::vector<Edge> edges_;
  std::vector<int> stages_;
  std::vector<Id> leaders_;  // Disjoint sets.
};

}  // namespace

std::vector<Group> fuse(const Program& program) { return Fuser(program).run(); }

}  // namespace tensormill::ir
