#include "compiler/grid/launch.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <optional>

namespace tensormill::ir {
namespace {

using Kind = Statement::Kind;
using Word = GridKernel::Word;

constexpr int kLanes = 4;
constexpr int kTermsAtOnce = 4;

// A block gets through this many in about the time that another launch would take.
constexpr int64_t kMostElementsOfUnit = 2048;

// These bound a kernel's registers, and the time to compile it.
constexpr size_t kMostPhases = 16;
constexpr size_t kMostStatements = 320;
constexpr size_t kLongestVectorBody = 128;
constexpr size_t kLongestUnrolledBody = 64;

int64_t divided_up(int64_t count, int64_t each) { return (count + each - 1) / each; }
int log2_up(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

// The most units that its places divide into.
int64_t outermost_places(const Sweep& sweep) {
  const bool is_one_tile = !sweep.lanes.empty() && sweep.lanes.front() > 1;
  return sweep.place_rank > 0 && !is_one_tile ? sweep.nest.extents.front() : 1;
}

bool is_wide(const LoopNest& nest) {
  constexpr int64_t kLimit = int64_t{1} << 30;  // A counter may pass its end by a block's worth.
  return element_count(nest.extents) >= kLimit || std::ranges::any_of(nest.accesses, [&](const Access& access) {
           double reach = 0;
           for (size_t i = 0; i < nest.extents.size(); ++i) {
             reach += std::abs(static_cast<double>(access.strides[i])) * static_cast<double>(nest.extents[i] - 1);
           }
           return reach >= kLimit;
         });
}

// In about the time of one iteration that loads all its operands.
int64_t cost_of(const Sweep& sweep) { return sweep.iterations() / (sweep.lanes.empty() ? 1 : 8); }

// The same elementwise sweep over a leader's places, in their order, if it loads what the leader stores, in step.
std::optional<Sweep> over_places_of(const Sweep& leader, const Sweep& sweep) {
  if (sweep.terms() > 1 || sweep.places() != leader.places()) return std::nullopt;
  const auto layout_of = [&](const Access& access) {
    return Layout{sweep.nest.extents, access.strides, access.base}.collapsed();
  };
  const Access& result = leader.nest.accesses.back();
  if (leader.modes.back() < AccessMode::kReduce || std::ranges::none_of(sweep.nest.accesses, [&](const Access& access) {
        return access.buffer == result.buffer && layout_of(access).is_identity(leader.places());
      })) {
    return std::nullopt;
  }
  const Layout order{leader.place_extents(), Dims(result.strides.begin(), result.strides.begin() + leader.place_rank),
                     result.base};
  if (order.lowest() != 0 || order.highest() != leader.places() - 1) return std::nullopt;

  Sweep moved = sweep;
  moved.nest.extents = order.extents;
  moved.place_rank = order.rank();
  for (Access& access : moved.nest.accesses) {
    const std::optional<Layout> layout = compose(layout_of(access), order);
    if (!layout || common_refinement(layout->extents, order.extents) != order.extents) return std::nullopt;
    access.base = layout->base;
    access.strides = layout->strides_over(order.extents);
  }
  return moved;
}

// Whether the two sweeps, over the same places, reach what either stores only at each place's own position.
bool keep_to_their_places(const Sweep& first, const Sweep& second) {
  for (const Access& a : first.nest.accesses) {
    for (const Access& b : second.nest.accesses) {
      const Statement& s = first.nest.statement_of(a);
      const Statement& t = second.nest.statement_of(b);
      if (s.kind == Kind::kStore && a.buffer == second.nest.guard) return false;
      if (a.buffer != b.buffer || (s.kind != Kind::kStore && t.kind != Kind::kStore)) continue;
      Dims strides = b.strides;
      strides.resize(a.strides.size());
      if (s.offset != Statement::kNone || t.offset != Statement::kNone || a.base != b.base || a.strides != strides ||
          !Layout{second.nest.extents, b.strides}.is_injective()) {
        return false;
      }
    }
  }
  return true;
}

// Writes a sweep as one phase of a launch, in which each block takes `span` places.
class PhaseWriter {
 public:
  PhaseWriter(const Sweep& sweep, int64_t span, const std::vector<Buffer>& buffers, Launch& launch)
      : sweep_(sweep),
        nest_(sweep.nest),
        span_(span),
        buffers_(buffers),
        launch_(launch),
        phase_(launch.kernel.phases.emplace_back()) {}

  void write() {
    phase_ = {.body = nest_.kernel.body,
              .lanes = choose_lanes(),
              .header = static_cast<Word>(launch_.arguments.size()),
              .place_rank = sweep_.place_rank,
              .term_rank = static_cast<int>(nest_.extents.size()) - sweep_.place_rank,
              .is_along_terms = sweep_.is_along_terms,
              .has_parts = sweep_.parts > 1,
              .is_guarded = nest_.guard != Access::kNoBuffer,
              .is_wide = is_wide(nest_)};
    for (Statement& statement : phase_.body) statement.stride = Stride::kAny;
    write_header();
    for (size_t loop = 0; loop < nest_.extents.size(); ++loop) write_loop(nest_.extents[loop] / phase_.lanes[loop]);
    for (size_t i = 0; i < nest_.accesses.size(); ++i) write_use(nest_.accesses[i], sweep_.modes[i]);
  }

 private:
  Word add(int64_t value) {
    launch_.arguments.push_back(value);
    return static_cast<Word>(launch_.arguments.size() - 1);
  }

  Word add_address(int buffer, int64_t byte) {
    return launch_.addresses.emplace_back(Launch::Address{add(byte), buffer}).word;
  }

  int vector_loop(const Access& access, const std::vector<int>& lanes) const {
    const Statement& statement = nest_.statement_of(access);
    if (statement.kind == Kind::kIndex || statement.offset != Statement::kNone) return -1;
    for (int loop = 0; loop < std::ssize(lanes); ++loop) {
      const auto misalignment = [&](int64_t elements) { return elements % lanes[loop]; };
      if (lanes[loop] > 1 && access.strides[loop] == 1 && misalignment(access.base) == 0 &&
          std::ranges::count(access.strides, 0, misalignment) + 1 == std::ssize(lanes)) {
        return loop;
      }
    }
    return -1;
  }

  // A vector along the innermost loop, if every thread would get one.
  std::vector<int> choose_lanes() const {
    if (!sweep_.lanes.empty()) return sweep_.lanes;
    std::vector<int> lanes(nest_.extents.size(), 1);
    if (span_ * sweep_.terms() / sweep_.parts < int64_t{kLanes} * kBlockThreads) return lanes;
    const size_t loop = (sweep_.is_along_terms ? lanes.size() : sweep_.place_rank) - 1;
    lanes[loop] = kLanes;
    const bool gains =
        nest_.extents[loop] % kLanes == 0 && (sweep_.is_along_terms || span_ % kLanes == 0) &&
        nest_.kernel.body.size() <= kLongestVectorBody &&
        std::ranges::any_of(nest_.accesses, [&](const Access& access) { return vector_loop(access, lanes) >= 0; });
    if (!gains) lanes[loop] = 1;
    return lanes;
  }

  void write_header() {
    const auto first_term = phase_.lanes.begin() + sweep_.place_rank;
    const int place_lanes = std::reduce(phase_.lanes.begin(), first_term, 1, std::multiplies());
    const int term_lanes = std::reduce(first_term, phase_.lanes.end(), 1, std::multiplies());
    const int64_t terms = sweep_.terms() / term_lanes;
    const int64_t terms_in_part = divided_up(terms, sweep_.parts);
    const int team_shift = std::clamp(kBlockShift - log2_up(span_ / place_lanes), 0, log2_up(terms_in_part));
    const bool is_short =
        !sweep_.lanes.empty() || phase_.body.size() * place_lanes * term_lanes <= kLongestUnrolledBody;
    const int at_once = place_lanes * term_lanes > 16 ? kTermsAtOnce / 2 : kTermsAtOnce;
    if (is_short && terms_in_part >> team_shift >= at_once) phase_.terms_at_once = at_once;
    for (const int64_t value : {sweep_.places() / place_lanes, span_ / place_lanes, terms, terms_in_part}) add(value);
    add(team_shift);
    phase_.is_guarded ? add_address(nest_.guard, 0) : add(0);
  }

  void write_loop(int64_t extent) {
    const int shift = log2_up(extent);
    add(extent);
    add(phase_.is_wide ? 0 : (((int64_t{1} << shift) - extent) << 32) / extent + 1);
    add(shift);
  }

  void write_use(const Access& access, AccessMode mode) {
    const auto [route, is_new] = routes_.try_emplace(access.strides, phase_.routes.size());
    if (is_new) {
      GridKernel::Route& words = phase_.routes.emplace_back();
      for (const int64_t stride : access.strides) words.push_back(stride == 0 ? GridKernel::kNoWord : add(stride));
    }
    const Statement& statement = nest_.statement_of(access);
    const auto bytes = static_cast<int64_t>(size_of(statement.dtype));
    int64_t bits = access.base;
    if (mode == AccessMode::kImmediate) {
      std::memcpy(&bits, buffers_[access.buffer].constant.data<std::byte>() + access.base * bytes, bytes);
    }
    const bool is_in_memory = statement.kind != Kind::kIndex && mode != AccessMode::kImmediate;
    phase_.uses.push_back({.base = is_in_memory ? add_address(access.buffer, access.base * bytes) : add(bits),
                           .route = route->second,
                           .mode = mode,
                           .vector_loop = mode != AccessMode::kAtomic ? vector_loop(access, phase_.lanes) : -1});
  }

  const Sweep& sweep_;
  const LoopNest& nest_;
  int64_t span_;
  const std::vector<Buffer>& buffers_;
  Launch& launch_;
  GridKernel::Phase& phase_;
  absl::flat_hash_map<Dims, int> routes_;
};

}  // namespace

Convoy::Convoy(Sweep first)
    : reaches_(reaches_of(first)), units_(outermost_places(first)), statements_(first.nest.kernel.body.size()) {
  sweeps_.push_back(std::move(first));
}

Convoy::Reaches Convoy::reaches_of(const Sweep& sweep) {
  const LoopNest& nest = sweep.nest;
  Reaches reaches{{nest.guard, {}}};
  for (const Access& access : nest.accesses) {
    const Statement& statement = nest.statement_of(access);
    int64_t shared_out = 0;
    if (sweep.place_rank > 0 && statement.offset == Statement::kNone) {
      Layout first_unit{nest.extents, access.strides, access.base};
      first_unit.extents.front() = 1;
      if (first_unit.lowest() >= 0 && first_unit.highest() < access.strides.front()) {
        shared_out = access.strides.front() * nest.extents.front();
      }
    }
    Reach& reach = reaches.try_emplace(access.buffer, Reach{shared_out}).first->second;
    if (reach.shared_out != shared_out) reach.shared_out = 0;
    reach.is_written |= statement.kind == Kind::kStore;
  }
  return reaches;
}

bool Convoy::admit(Sweep& sweep, int multiprocessors) {
  const size_t statements = statements_ + sweep.nest.kernel.body.size();
  if (sweep.parts > 1 || sweeps_.back().parts > 1 || sweeps_.size() == kMostPhases || statements > kMostStatements) {
    return false;
  }
  std::optional<Sweep> epilogue = is_in_step_ ? over_places_of(sweeps_.front(), sweep) : std::nullopt;
  if (epilogue &&
      !std::ranges::all_of(sweeps_, [&](const Sweep& earlier) { return keep_to_their_places(earlier, *epilogue); })) {
    epilogue.reset();
  }
  if (epilogue) sweep = std::move(*epilogue);

  int64_t units = std::gcd(units_, outermost_places(sweep));
  Reaches reaches = reaches_of(sweep);
  for (auto& [buffer, reach] : reaches) {
    const auto earlier = reaches_.find(buffer);
    if (earlier == reaches_.end()) continue;
    if (reach.shared_out != earlier->second.shared_out) reach.shared_out = 0;
    reach.is_written |= earlier->second.is_written;
    if (reach.is_written && reach.shared_out == 0) units = 1;
  }
  const int64_t most = std::max(cost_of(sweep), cost_of(sweeps_[heaviest_]));
  if (!epilogue && most / units > kMostElementsOfUnit && units < 4 * int64_t{multiprocessors}) return false;

  is_in_step_ = epilogue.has_value();
  for (const auto& [buffer, reach] : reaches) reaches_[buffer] = reach;
  if (!is_in_step_ && most > cost_of(sweeps_[heaviest_])) heaviest_ = sweeps_.size();
  units_ = units;
  statements_ = statements;
  sweeps_.push_back(std::move(sweep));
  return true;
}

Launch Convoy::launch(const std::vector<Buffer>& buffers) const {
  const Sweep& heaviest = sweeps_[heaviest_];
  const int64_t units = is_in_step_ ? heaviest.places() : units_;
  const int64_t units_of_block = std::max<int64_t>(heaviest.span / (heaviest.places() / units), 1);
  Launch launch{.blocks = divided_up(units, units_of_block)};
  for (const Sweep& sweep : sweeps_)
    PhaseWriter(sweep, sweep.places() / units * units_of_block, buffers, launch).write();
  launch.kernel.words = static_cast<int>(launch.arguments.size());
  return launch;
}

std::string to_string(const Convoy& convoy) {
  std::string text;
  for (const Sweep& sweep : convoy.sweeps()) {
    text += fmt::format("  {} places of {} terms: {} over", sweep.places(), sweep.terms() / sweep.parts,
                        tensormill::to_string(sweep.nest.extents));
    for (const Access& access : sweep.nest.accesses) {
      const bool stores = sweep.nest.statement_of(access).kind == Kind::kStore;
      text += fmt::format(" {}#{}*{}", stores ? "->" : "", access.buffer, tensormill::to_string(access.strides));
    }
    text += '\n';
  }
  return text;
}

}  // namespace tensormill::ir
