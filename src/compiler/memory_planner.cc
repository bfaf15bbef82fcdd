#include "compiler/memory_planner.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/memory.h"

namespace tensormill::ir {
namespace {

// What keeping each place for buffers of one size may add to an arena: half of a last-level cache.
constexpr size_t kSpareBytes = 16 << 20;

// Best fit, with neighbouring gaps merged, or else exact fit alone.
class Gaps {
 public:
  explicit Gaps(Reuse reuse) : reuse_(reuse) {}

  size_t end() const { return end_; }

  size_t take(size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (reuse_ == Reuse::kEqualSizes && (best == by_size_.end() || best->first != bytes)) {
      return std::exchange(end_, end_ + bytes);
    }
    if (best != by_size_.end()) {
      const auto [size, offset] = *best;
      remove(by_offset_.find(offset));
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    size_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset -= remove(std::prev(by_offset_.end()));
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (reuse_ == Reuse::kEqualSizes) return insert(offset, bytes);
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) bytes += remove(next);
    if (auto previous = by_offset_.lower_bound(offset); previous != by_offset_.begin()) {
      if (--previous; previous->first + previous->second == offset) {
        offset = previous->first;
        bytes += remove(previous);
      }
    }
    insert(offset, bytes);
  }

 private:
  void insert(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  size_t remove(std::map<size_t, size_t>::iterator gap) {
    const size_t bytes = gap->second;
    by_size_.erase({bytes, gap->first});
    by_offset_.erase(gap);
    return bytes;
  }

  Reuse reuse_;
  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

BufferList temporaries_of(const Schedule& schedule, const Schedule::Step& step) {
  BufferList result;
  const auto note = [&](int buffer) {
    if (buffer == Access::kNoBuffer || schedule.buffers[buffer].kind != Buffer::Kind::kTemporary) return;
    if (std::ranges::find(result, buffer) == result.end()) result.push_back(buffer);
  };
  if (const auto* nest = std::get_if<LoopNest>(&step)) {
    for (const Access& access : nest->accesses) note(access.buffer);
  } else if (const auto* band = std::get_if<Band>(&step)) {
    // It may have thousands of links, so the repeated ones are dropped afterwards.
    for (const Band::Link& link : band->links) {
      if (schedule.buffers[link.buffer].kind == Buffer::Kind::kTemporary) result.push_back(link.buffer);
    }
    std::ranges::sort(result);
    result.erase(std::unique(result.begin(), result.end()), result.end());
  } else {
    std::ranges::for_each(std::get<Call>(step).operands, note);
    note(std::get<Call>(step).result);
  }
  return result;
}

// Whether all that a nest does with a buffer is to load, or to store, element i in iteration i.
bool only_streams(const LoopNest& nest, int buffer, Statement::Kind kind) {
  return std::ranges::all_of(nest.accesses, [&](const Access& access) {
    if (access.buffer != buffer) return true;
    const Statement& statement = nest.statement_of(access);
    return statement.kind == kind && statement.fn == Fn::kCopy && statement.offset == Statement::kNone &&
           Layout{nest.extents, access.strides, access.base}.collapsed().is_identity(element_count(nest.extents));
  });
}

bool is_shared_among_threads(const Schedule::Step& step) {
  if (const auto* band = std::get_if<Band>(&step)) return band->parts > 1;
  const auto* nest = std::get_if<LoopNest>(&step);
  return nest != nullptr && nest->parts > 1;
}

}  // namespace

ArenaPlan plan_memory(const Schedule& schedule) {
  std::vector<BufferList> touched;
  for (const Schedule::Step& step : schedule.steps) touched.push_back(temporaries_of(schedule, step));
  const auto may_replace = [&](size_t step, int old, int buffer) {
    const auto* nest = std::get_if<LoopNest>(&schedule.steps[step]);
    return nest != nullptr && only_streams(*nest, old, Statement::Kind::kLoad) &&
           only_streams(*nest, buffer, Statement::Kind::kStore);
  };
  ArenaPlan tight = plan_memory(schedule.buffers, touched, kAlignment, may_replace);
  if (!std::ranges::any_of(schedule.steps, is_shared_among_threads)) return tight;
  // Threads cut buffers of one size at the same places. So a cache line keeps its writer, and need not change cores.
  ArenaPlan steady = plan_memory(schedule.buffers, touched, kAlignment, may_replace, Reuse::kEqualSizes);
  return steady.bytes <= tight.bytes + kSpareBytes ? std::move(steady) : std::move(tight);
}

ArenaPlan plan_memory(std::span<const Buffer> buffers, std::span<const BufferList> touched, size_t alignment,
                      absl::FunctionRef<bool(size_t, int, int)> may_replace, Reuse reuse) {
  std::vector<size_t> last_step(buffers.size());
  for (size_t step = 0; step < touched.size(); ++step) {
    for (int buffer : touched[step]) last_step[buffer] = step;
  }

  ArenaPlan plan{.offsets = std::vector<size_t>(buffers.size())};
  std::vector<bool> has_memory(buffers.size());
  Gaps gaps(reuse);
  for (size_t now = 0; now < touched.size(); ++now) {
    BufferList newcomers;
    std::ranges::copy_if(touched[now], std::back_inserter(newcomers), [&](int buffer) { return !has_memory[buffer]; });
    for (int buffer : newcomers) {
      const auto can_replace = [&](int old) {
        return has_memory[old] && last_step[old] == now && buffers[old].size == buffers[buffer].size &&
               buffers[old].bytes() == buffers[buffer].bytes() && may_replace(now, old, buffer);
      };
      const auto* old = std::ranges::find_if(touched[now], can_replace);
      if (old != touched[now].end()) {
        plan.offsets[buffer] = plan.offsets[*old];
        has_memory[*old] = false;
      } else {
        plan.offsets[buffer] = gaps.take(align_up(buffers[buffer].bytes(), alignment));
      }
      has_memory[buffer] = true;
    }
    for (int buffer : touched[now]) {
      if (last_step[buffer] == now && has_memory[buffer]) {
        gaps.give_back(plan.offsets[buffer], align_up(buffers[buffer].bytes(), alignment));
      }
    }
  }
  plan.bytes = gaps.end();
  return plan;
}

}  // namespace tensormill::ir
