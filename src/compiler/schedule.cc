#include "compiler/schedule.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "compiler/fusion.h"
#include "compiler/storage.h"

namespace tensormill::ir {
namespace {

// With an outer loop always present, one kernel serves a vector, a matrix, and a batch of one row.
constexpr size_t kLeastRank = 2;

// More than a layer and its gradients: the steps of a recurrence.
constexpr int kManyReaders = 8;

// Elements that are gathered or scattered alone get nothing from vectors, and often miss the cache.
constexpr int64_t kWorkOfPickedElement = 3;

class Scheduler {
 public:
  explicit Scheduler(const Program& program)
      : program_(program),
        roots_(storage_roots(program)),
        buffers_(program.size(), Access::kNoBuffer),
        is_stored_(program.size()) {}

  Schedule run() && {
    for (size_t i = 0; i < program_.inputs.size(); ++i) declare(program_.inputs[i], Buffer::Kind::kInput, i);
    for (size_t i = 0; i < program_.outputs.size(); ++i) declare(program_.outputs[i], Buffer::Kind::kOutput, i);
    const std::vector<Group> groups = fuse(program_);
    find_stored(groups);
    for (const Group& group : groups) {
      const Instruction& first = program_[group.members.front()];
      if (first.is_elementwise() || first.opcode == Opcode::kWrite) {
        schedule_.steps.emplace_back(loop_nest(group));
      } else {
        schedule_.steps.emplace_back(call(group.members.front()));
      }
    }
    for (const auto& [weights, readers] : weight_readers_) {
      Buffer& buffer = schedule_.buffers[weights];
      buffer.is_reread = readers >= kManyReaders || buffer.kind == Buffer::Kind::kConstant ||
                         (buffer.kind == Buffer::Kind::kInput && program_.revisions[buffer.index] != nullptr);
    }
    return std::move(schedule_);
  }

 private:
  void declare(Id id, Buffer::Kind kind, size_t index) {
    Buffer& buffer = schedule_.buffers[buffer_of(id)];
    buffer.kind = kind;
    buffer.index = static_cast<int>(index);
    is_stored_[id] = true;
  }

  int buffer_of(Id id) {
    const Instruction& root = program_[roots_[id]];
    int& buffer = buffers_[roots_[id]];
    if (buffer != Access::kNoBuffer) return buffer;
    const bool is_constant = root.opcode == Opcode::kConstant;
    return buffer = schedule_.add({.kind = is_constant ? Buffer::Kind::kConstant : Buffer::Kind::kTemporary,
                                   .dtype = root.dtype,
                                   .size = root.size,
                                   .constant = is_constant ? root.constant() : Tensor(),
                                   .origin = root.origin});
  }

  void find_stored(const std::vector<Group>& groups) {
    std::vector<const Group*> group_of(program_.size());
    for (const Group& group : groups) {
      for (Id member : group.members) group_of[member] = &group;
    }
    for (Id id = 0; id < program_.size(); ++id) {
      for (Id operand : program_[id].operands) {
        if (group_of[operand] != group_of[id]) is_stored_[operand] = true;
      }
    }
  }

  Call call(Id id) {
    Call result{.instruction = program_[id]};
    for (Id operand : program_[id].operands) result.operands.push_back(buffer_of(operand));
    if (program_[id].opcode == Opcode::kCheck) return result;
    result.result = buffer_of(id);
    ++weight_readers_[result.operands[1]];
    return result;
  }

  LoopNest loop_nest(const Group& group) {
    nest_ = {.extents = group.extents, .origin = program_[group.members.back()].origin};
    if (nest_.extents.size() < kLeastRank)
      nest_.extents.insert(nest_.extents.begin(), kLeastRank - group.extents.size(), 1);
    nest_.kernel.rank = static_cast<int>(nest_.extents.size());
    statements_.clear();

    std::vector<std::pair<Statement, Access>> stores;
    for (Id id : group.members) {
      const Instruction& member = program_[id];
      Statement statement{.dtype = member.dtype, .fn = member.fn};
      if (member.offsets() != kNoId) statement.offset = element_of(member.offsets());
      if (member.opcode == Opcode::kWrite) {
        statement.kind = Statement::Kind::kStore;
        statement.operands[0] = element_of(member.operands[1]);
        stores.emplace_back(statement, access(buffer_of(id), member.layout())).second.is_injective =
            member.is_injective;
        continue;
      }

      int16_t value = Statement::kNone;
      if (member.opcode == Opcode::kRead) {
        statement.kind = Statement::Kind::kLoad;
        value = nest_.append(statement, access(buffer_of(member.operands[0]), member.layout()));
      } else {
        for (size_t i = 0; i < member.operands.size(); ++i) statement.operands[i] = element_of(member.operands[i]);
        value = member.fn == Fn::kCopy ? statement.operands[0] : nest_.append(statement);
      }
      statements_[id] = value;
      if (is_stored_[id]) {
        stores.emplace_back(Statement{.kind = Statement::Kind::kStore,
                                      .dtype = member.dtype,
                                      .operands = {value, Statement::kNone, Statement::kNone}},
                            whole(id));
      }
    }
    for (auto& [statement, target] : stores) nest_.append(statement, std::move(target));
    return std::move(nest_);
  }

  // The statement that gives the current element of an operand.
  int16_t element_of(Id id) {
    if (const auto known = statements_.find(id); known != statements_.end()) return known->second;
    const Instruction& operand = program_[id];
    if (operand.opcode == Opcode::kIota) {
      return statements_[id] = nest_.append({.kind = Statement::Kind::kIndex, .dtype = operand.dtype},
                                            access(Access::kNoBuffer, operand.layout()));
    }
    const Id source = operand.is_view() ? operand.operands[0] : id;
    const int16_t load = nest_.append({.kind = Statement::Kind::kLoad, .dtype = operand.dtype},
                                      operand.is_view() ? access(buffer_of(source), operand.layout()) : whole(id));
    // Two sizes that happen to be equal in this binding must not make a different kernel.
    const bool may_be_a_size = program_[source].opcode == Opcode::kConstant && program_[source].size == 1 &&
                               kIndexTypes.contains(operand.dtype);
    if (!may_be_a_size) statements_[id] = load;
    return load;
  }

  Access access(int buffer, const Layout& layout) const {
    return {.buffer = buffer, .base = layout.base, .strides = layout.strides_over(nest_.extents)};
  }

  Access whole(Id id) { return access(buffer_of(id), Layout::dense({program_[id].size}).collapsed()); }

  const Program& program_;
  std::vector<Id> roots_;
  std::vector<int> buffers_;
  std::vector<bool> is_stored_;
  absl::flat_hash_map<int, int> weight_readers_;
  Schedule schedule_;

  LoopNest nest_;  // The one being written.
  absl::flat_hash_map<Id, int16_t> statements_;
};

std::string describe_product(const Instruction& product) {
  if (const auto* dot = std::get_if<Dot>(&product.detail)) {
    return fmt::format("dot {} of [{},{}]{} by [{},{}]{}", dot->batch, dot->m, dot->k, dot->transpose_a ? "'" : "",
                       dot->k, dot->n, dot->transpose_b ? "'" : "");
  }
  const auto& [pass, batch, in, out, windows, is_depthwise] = std::get<Convolution>(product.detail);
  constexpr std::array kNames{"convolution", "input gradient", "filter gradient"};
  return fmt::format("{} [{},{},{},{}] by [{},{},{},{}]", kNames[static_cast<int>(pass)], batch, windows[0].input,
                     windows[1].input, in, windows[0].taps, windows[1].taps, in, is_depthwise ? 1 : out);
}

}  // namespace

int16_t LoopNest::append(Statement statement) {
  kernel.body.push_back(statement);
  return static_cast<int16_t>(kernel.body.size() - 1);
}

int16_t LoopNest::append(Statement statement, Access access) {
  statement.stride = stride_kind(access.strides.back());
  access.statement = append(statement);
  return accesses.emplace_back(std::move(access)).statement;
}

int Schedule::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<int>(buffers.size() - 1);
}

int add_link_buffer(Schedule& body, const Buffer& outer, int link) {
  return body.add({.kind = Buffer::Kind::kInput, .dtype = outer.dtype, .index = link, .origin = outer.origin});
}

bool updates_an_input(const Schedule& schedule, const Schedule::Step& step) {
  const auto* nest = std::get_if<LoopNest>(&step);
  return nest != nullptr && std::ranges::any_of(nest->accesses, [&](const Access& access) {
           return nest->statement_of(access).kind == Statement::Kind::kStore &&
                  schedule.buffers[access.buffer].kind == Buffer::Kind::kInput;
         });
}

double work_of(const LoopNest& nest) {
  const auto one_by_one = std::ranges::count_if(nest.kernel.body, [](const Statement& statement) {
    return statement.offset != Statement::kNone && statement.stride != Stride::kUnit;
  });
  return static_cast<double>(element_count(nest.extents)) *
         static_cast<double>(std::ssize(nest.kernel.body) + kWorkOfPickedElement * one_by_one);
}

double work_of(const Schedule::Step& step) {
  if (const auto* nest = std::get_if<LoopNest>(&step)) return work_of(*nest);
  if (const auto* band = std::get_if<Band>(&step)) return band->slices * work_of(band->bodies.front());
  const Instruction& call = std::get<Call>(step).instruction;
  if (const auto* dot = std::get_if<Dot>(&call.detail)) return 1.0 * dot->batch * dot->m * dot->n * dot->k;
  if (call.opcode == Opcode::kCheck) return 1;
  const auto& [pass, batch, in, out, windows, is_depthwise] = std::get<Convolution>(call.detail);
  return 1.0 * batch * in * (is_depthwise ? 2 : out) * windows[0].output * windows[0].taps * windows[1].output *
         windows[1].taps;
}

double work_of(const Schedule& schedule) {
  double work = 0;
  for (const Schedule::Step& step : schedule.steps) work += work_of(step);
  return work;
}

Schedule schedule(const Program& program) { return Scheduler(make_storage_explicit(program)).run(); }

std::string to_string(const Call& call) {
  const auto& [instruction, operands, result, routine] = call;
  std::string text =
      instruction.opcode == Opcode::kCheck ? "check" : fmt::format("#{} = {}", result, describe_product(instruction));
  for (int operand : operands) text += fmt::format(" #{}", operand);
  return text + '\n';
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Schedule::Step& step : schedule.steps) {
    if (const auto* nest = std::get_if<LoopNest>(&step)) {
      text += fmt::format("loop {} in {} parts over", tensormill::to_string(nest->extents), nest->parts);
      for (const Access& access : nest->accesses) {
        text += fmt::format(" #{}*{}", access.buffer, tensormill::to_string(access.strides));
      }
      text += '\n' + to_string(nest->kernel);
    } else if (const auto* band = std::get_if<Band>(&step)) {
      text += fmt::format("band of {} units in {} slices over", band->units, band->slices);
      for (const Band::Link& link : band->links) text += fmt::format(" #{}*{}", link.buffer, link.unit_stride);
      text += " {\n" + to_string(band->bodies.front()) + "}\n";
    } else {
      text += to_string(std::get<Call>(step));
    }
  }
  return text;
}

}  // namespace tensormill::ir
