#include "compiler/bands.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/rows.h"
#include "compiler/threading.h"

namespace tensormill::ir {
namespace {

using Reach = Rows::Reach;
using Step = Schedule::Step;

// What one step may touch of a slice: part of the smallest second-level caches.
constexpr int64_t kSliceBytes = 192 << 10;

struct Member {
  Step step;
  Rows rows;
};

// What some steps do to buffers.
class Footprint {
 public:
  void add(const Rows& rows) {
    for (const Rows::Touch& touch : rows.touches) {
      Use& use = uses_[touch.buffer];
      use.is_written |= touch.writes;
      use.strays |= touch.reach != Reach::kOwnShare;
    }
  }

  // Whether a step must come after them: at all, or even if they take turns on each slice.
  bool precedes(const Rows& rows) const { return conflicts(rows, false); }
  bool must_finish_before(const Rows& rows) const { return conflicts(rows, true); }

  bool strays_in(int buffer) const { return uses_.at(buffer).strays; }

 private:
  struct Use {
    bool is_written = false;
    bool strays = false;  // From a row's own share.
  };

  bool conflicts(const Rows& rows, bool only_across_rows) const {
    return std::ranges::any_of(rows.touches, [&](const Rows::Touch& touch) {
      const auto use = uses_.find(touch.buffer);
      if (use == uses_.end() || !(touch.writes || use->second.is_written)) return false;
      return !only_across_rows || use->second.strays || touch.reach != Reach::kOwnShare;
    });
  }

  absl::flat_hash_map<int, Use> uses_;
};

// A band in the making. Its rows are counted in units, of which each member has a whole number of rows.
struct Draft {
  std::vector<Member> members;
  Footprint footprint;
  int64_t units = 0;
  double least_share = 0;  // Of all the rows, in one slice.
  double work = 0;

  // Small steps that came up among the members, and run after them.
  std::vector<Step> deferred;
  Footprint deferred_footprint;
};

// Writes a draft's members as a band, between the steps that clear and combine its partial results.
class BandWriter {
 public:
  BandWriter(Schedule& schedule, const Draft& draft, std::span<const int> touch_counts, int threads)
      : schedule_(schedule), draft_(draft), band_{.units = draft.units, .parts = threads} {
    for (const Member& member : draft.members) {
      for (const Rows::Touch& touch : member.rows.touches) {
        if (touch.buffer == Access::kNoBuffer) continue;
        --outside_touches_.try_emplace(touch.buffer, touch_counts[touch.buffer]).first->second;
      }
    }
  }

  void write() && {
    cut_into_slices();
    const int64_t smaller = band_.units / band_.slices;
    band_.bodies.push_back(body_for(smaller));
    if (band_.units % band_.slices != 0) band_.bodies.push_back(body_for(smaller + 1));
    schedule_.steps.emplace_back(std::move(band_));
    for (LoopNest& combination : combinations_) schedule_.steps.emplace_back(std::move(combination));
  }

 private:
  void cut_into_slices() {
    int64_t most_bytes = 0;
    for (const Member& member : draft_.members) {
      absl::flat_hash_map<int, int64_t> sliced;
      for (const Rows::Touch& touch : member.rows.touches) {
        if (touch.stride != 0) sliced[touch.buffer] = static_cast<int64_t>(schedule_.buffers[touch.buffer].bytes());
      }
      int64_t bytes = 0;
      for (const auto& entry : sliced) bytes += entry.second;
      most_bytes = std::max(most_bytes, bytes);
    }
    const double wanted = std::min(static_cast<double>(most_bytes) / kSliceBytes, static_cast<double>(band_.units));
    const auto most = static_cast<int64_t>(std::min(wanted, 1 / draft_.least_share));
    band_.slices = std::max<int64_t>(most / band_.parts, 1) * band_.parts;
    // Larger units start more slices at a cache line.
    while (band_.units % 2 == 0 && band_.units >= 32 * band_.slices) band_.units /= 2;
  }

  Schedule body_for(int64_t units) {
    body_ = {};
    inside_.clear();
    for (const auto& [whole, rows] : draft_.members) {
      const int64_t rows_in_unit = rows.count / band_.units;
      Step step = first_rows(whole, units * rows_in_unit);
      const auto place = [&](size_t index, Fn fn) { return buffer_for(rows.touches[index], rows_in_unit, units, fn); };
      if (auto* nest = std::get_if<LoopNest>(&step)) {
        for (size_t i = 0; Access & access : nest->accesses) access.buffer = place(i++, nest->statement_of(access).fn);
        body_.steps.push_back(std::move(step));
      } else {
        auto& call = std::get<Call>(step);
        call.operands = {place(0, Fn::kCopy), place(1, Fn::kCopy)};
        if (rows.needs_position) call.operands.push_back(linked({positions(rows.count), rows_in_unit}));
        if (rows.touches.back().reach == Reach::kAccumulated) {
          append_accumulating(std::move(call));
        } else {
          call.result = place(2, Fn::kCopy);
          body_.steps.push_back(std::move(step));
        }
      }
    }
    return std::move(body_);
  }

  // A product overwrites its result, so each slice's goes to a buffer of its own and is added from there.
  void append_accumulating(Call call) {
    const Buffer result = schedule_.buffers[call.result];
    if (!partials_.contains(call.result)) schedule_.steps.emplace_back(clearing(schedule_, call.result, Fn::kAdd));
    const int sums = linked(partials_of(call.result, Fn::kAdd));
    const int own = call.result = body_.add({.dtype = result.dtype, .size = result.size, .origin = result.origin});
    body_.steps.emplace_back(std::move(call));
    body_.steps.emplace_back(combining(result, Fn::kAdd, {1, result.size}, {own, 0, {0, 1}}, {sums, 0, {0, 1}}));
  }

  int buffer_for(const Rows::Touch& touch, int64_t rows_in_unit, int64_t units, Fn fn) {
    if (touch.buffer == Access::kNoBuffer) return touch.buffer;
    const Buffer& buffer = schedule_.buffers[touch.buffer];
    if (buffer.kind == Buffer::Kind::kTemporary && outside_touches_.at(touch.buffer) == 0 &&
        !draft_.footprint.strays_in(touch.buffer)) {
      const auto [local, is_new] = inside_.try_emplace({touch.buffer, kLocal});
      if (is_new) {
        local->second =
            body_.add({.dtype = buffer.dtype, .size = buffer.size / band_.units * units, .origin = buffer.origin});
      }
      return local->second;
    }
    Band::Link link = touch.reach == Reach::kAccumulated ? partials_of(touch.buffer, fn) : Band::Link{touch.buffer};
    link.unit_stride = touch.stride * rows_in_unit;
    return linked(link);
  }

  // A constant that holds 0, 1, ... count - 1.
  int positions(int64_t count) {
    const auto [buffer, is_new] = positions_.try_emplace(count);
    if (!is_new) return buffer->second;
    const Tensor numbers(DType::kInt64, {count});
    std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count, int64_t{0});
    return buffer->second = schedule_.add(
               {.kind = Buffer::Kind::kConstant, .dtype = DType::kInt64, .size = count, .constant = numbers});
  }

  Band::Link partials_of(int target, Fn fn) {
    const auto [link, is_new] = partials_.try_emplace(target);
    if (is_new) {
      Partials partials = add_partials(schedule_, target, fn, band_.parts);
      link->second = {.buffer = partials.buffer, .part_stride = partials.pitch};
      combinations_.push_back(std::move(partials.combination));
    }
    return link->second;
  }

  // The body's own name for an outer buffer.
  int linked(const Band::Link& link) {
    const std::pair key(link.buffer, link.unit_stride);
    const auto [index, is_new_to_band] = links_.try_emplace(key, static_cast<int>(band_.links.size()));
    if (is_new_to_band) band_.links.push_back(link);
    const auto [inner, is_new] = inside_.try_emplace(key);
    if (is_new) inner->second = add_link_buffer(body_, schedule_.buffers[link.buffer], index->second);
    return inner->second;
  }

  static constexpr int64_t kLocal = INT64_MIN;  // In place of a link's stride.

  Schedule& schedule_;
  const Draft& draft_;
  Band band_;
  absl::flat_hash_map<int, int> outside_touches_;
  absl::flat_hash_map<int, Band::Link> partials_;
  absl::flat_hash_map<int64_t, int> positions_;
  absl::flat_hash_map<std::pair<int, int64_t>, int> links_;
  std::vector<LoopNest> combinations_;

  Schedule body_;  // The one being written.
  absl::flat_hash_map<std::pair<int, int64_t>, int> inside_;
};

class BandFormer {
 public:
  BandFormer(Schedule& schedule, int threads)
      : schedule_(schedule), threads_(threads), touch_counts_(schedule.buffers.size()) {}

  void run() && {
    std::vector<Member> members;
    for (Step& step : std::exchange(schedule_.steps, {})) {
      Rows rows = rows_of(schedule_, step, threads_);
      for (const Rows::Touch& touch : rows.touches) {
        if (touch.buffer != Access::kNoBuffer) ++touch_counts_[touch.buffer];
      }
      members.push_back({std::move(step), std::move(rows)});
    }
    const auto first_update =
        std::ranges::find_if(members, [&](const Member& member) { return updates_an_input(schedule_, member.step); });
    std::for_each(members.begin(), first_update, [&](Member& member) { place(member); });
    close();
    std::for_each(first_update, members.end(), [&](Member& member) { emit(member); });
  }

 private:
  void place(Member& member) {
    const Rows& rows = member.rows;
    const bool is_small = work_of(member.step) < kLeastWorkOfPart;
    const bool is_check = std::ranges::none_of(rows.touches, &Rows::Touch::writes);
    const bool waits = draft_.deferred_footprint.precedes(rows) || (is_check && !draft_.deferred.empty());
    const bool follows = draft_.footprint.precedes(rows);
    const bool belongs = follows || (!is_small && rows.count > 0 &&
                                     (rows.count % draft_units() == 0 || draft_units() % rows.count == 0));
    if (!waits && belongs && !draft_.footprint.must_finish_before(rows) && try_join(member)) return;
    if (!waits && !follows && (is_small || !fits(rows.count, least_share_of(rows)))) return emit(member);
    if (is_small) {
      draft_.deferred_footprint.add(rows);
      draft_.deferred.push_back(std::move(member.step));
      return;
    }
    close();
    if (!try_join(member)) emit(member);
  }

  int64_t draft_units() const { return std::max<int64_t>(draft_.units, 1); }

  static double least_share_of(const Rows& rows) {
    return static_cast<double>(rows.least) / static_cast<double>(std::max<int64_t>(rows.count, 1));
  }

  // Whether each thread gets a fair share, and enough.
  bool fits(int64_t units, double least_share) const {
    return units > 1 && (units % threads_ == 0 || units >= 8 * int64_t{threads_}) && least_share * threads_ <= 1;
  }

  bool try_join(Member& member) {
    const int64_t units = member.rows.count == 0 ? 0 : std::gcd(draft_.units, member.rows.count);
    const double least_share = std::max(draft_.least_share, least_share_of(member.rows));
    if (!fits(units, least_share)) return false;
    draft_.units = units;
    draft_.least_share = least_share;
    draft_.work += work_of(member.step);
    draft_.footprint.add(member.rows);
    draft_.members.push_back(std::move(member));
    return true;
  }

  void close() {
    if (draft_.members.size() > 1 && draft_.work >= kLeastWorkOfPart * threads_) {
      BandWriter(schedule_, draft_, touch_counts_, threads_).write();
    } else {
      for (Member& member : draft_.members) emit(member);
    }
    std::ranges::move(draft_.deferred, std::back_inserter(schedule_.steps));
    draft_ = {};
  }

  void emit(Member& member) { schedule_.steps.push_back(std::move(member.step)); }

  Schedule& schedule_;
  int threads_;
  std::vector<int> touch_counts_;  // For each buffer.
  Draft draft_;
};

}  // namespace

Schedule form_bands(Schedule schedule, int threads) {
  BandFormer(schedule, threads).run();
  return schedule;
}

}  // namespace tensormill::ir
