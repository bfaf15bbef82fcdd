#include "compiler/grid/sweep.h"

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "compiler/threading.h"

namespace tensormill::ir {
namespace {

using Kind = Statement::Kind;
using Loops = uint64_t;  // A bit for each loop of a nest.

constexpr int64_t kWarp = 32;
constexpr int64_t kBlocksToFill = 4;          // On each multiprocessor.
constexpr int64_t kElementsOfBlock = 1024;    // One vector for each thread.
constexpr int64_t kTermsOfBlock = 4096;       // Enough to outweigh combining the team's results.
constexpr int64_t kMostTermsOfBlock = 20000;  // More take longer than a second launch.
constexpr int64_t kMostStepsOfTile = 32;      // Likewise.
constexpr size_t kLongestProduct = 6;         // Statements: two loads, their casts, a product and a store.
constexpr int64_t kLeastTransposedSize = 16384;

int64_t round_down_to_power(int64_t count) { return static_cast<int64_t>(std::bit_floor<uint64_t>(count)); }

// The loops along which a layout moves.
Loops loops_of(const Dims& extents, const Dims& strides) {
  Loops loops = 0;
  for (size_t i = 0; i < extents.size(); ++i) loops |= Loops{extents[i] > 1 && strides[i] != 0} << i;
  return loops;
}

bool varies(const LoopNest& nest, int16_t statement) {
  if (statement == Statement::kNone) return false;
  std::vector<bool> varying(statement + 1);
  auto access = nest.accesses.begin();
  for (int id = 0; id <= statement; ++id) {
    const Statement& s = nest.kernel.body[id];
    const auto is_varying = [&](int16_t other) -> bool { return other != Statement::kNone && varying[other]; };
    varying[id] = (s.is_access() && loops_of(nest.extents, (access++)->strides) != 0) || is_varying(s.offset) ||
                  std::ranges::any_of(s.operands, is_varying);
  }
  return varying[statement];
}

// The loops along which a store combines its values in one position. Nothing if positions meet in some other way.
std::optional<Loops> reduced_loops(const LoopNest& nest, const Access& store) {
  const Statement& statement = nest.statement_of(store);
  if (store.is_injective || statement.fn == Fn::kCopy) return 0;
  if (varies(nest, statement.offset)) return std::nullopt;
  Layout places{nest.extents, store.strides};
  Loops reduced = 0;
  for (int i = 0; i < places.rank(); ++i) {
    if (places.strides[i] == 0 && std::exchange(places.extents[i], 1) > 1) reduced |= Loops{1} << i;
  }
  if (!places.is_injective() || (reduced != 0 && statement.offset != Statement::kNone)) return std::nullopt;
  return reduced;
}

// The nest with only some of its stores, and what those need.
LoopNest keeping(const LoopNest& nest, absl::FunctionRef<bool(const Access&)> is_wanted) {
  const std::vector<Statement>& body = nest.kernel.body;
  std::vector<bool> is_needed(body.size());
  for (const Access& access : nest.accesses) {
    is_needed[access.statement] = nest.statement_of(access).kind == Kind::kStore && is_wanted(access);
  }
  const auto for_each_operand = [](auto& statement, auto visit) {
    for (auto* id : {&statement.operands[0], &statement.operands[1], &statement.operands[2], &statement.offset}) {
      if (*id != Statement::kNone) visit(*id);
    }
  };
  for (size_t id = body.size(); id-- > 0;) {
    if (is_needed[id]) for_each_operand(body[id], [&](int16_t operand) { is_needed[operand] = true; });
  }

  LoopNest kept{.kernel = {.rank = nest.kernel.rank}, .extents = nest.extents, .origin = nest.origin};
  kept.guard = nest.guard;
  std::vector<int16_t> renamed(body.size());
  auto next_access = nest.accesses.begin();
  for (size_t id = 0; id < body.size(); ++id) {
    const Access* access = body[id].is_access() ? &*next_access++ : nullptr;
    if (!is_needed[id]) continue;
    Statement statement = body[id];
    for_each_operand(statement, [&](int16_t& operand) { operand = renamed[operand]; });
    renamed[id] = access != nullptr ? kept.append(statement, *access) : kept.append(statement);
  }
  return kept;
}

// A loop that takes `extent` steps, each of `step` along one of a nest's loops.
struct Piece {
  int loop;
  int64_t extent;
  int64_t step = 1;
};

// Where an access jumps along the innermost loop and is dense along another, a block takes a square of the two. Each
// cache line that it touches is then used whole.
void tile_transposition(const LoopNest& nest, std::vector<Piece>& places) {
  if (places.size() < 2 || element_count(nest.extents) < kLeastTransposedSize) return;
  const auto side_of = [](int64_t extent) { return extent <= kWarp ? extent : std::min(extent & -extent, kWarp); };
  for (const Access& access : nest.accesses) {
    const auto dense = std::ranges::find(places, 1, [&](const Piece& piece) { return access.strides[piece.loop]; });
    if (dense == places.end() || std::abs(access.strides[places.back().loop]) < 8) continue;
    const Piece rows{dense->loop, side_of(dense->extent)};
    const Piece columns{places.back().loop, side_of(places.back().extent)};
    if (rows.extent < 4 || columns.extent < 8) continue;
    *dense = {rows.loop, dense->extent / rows.extent, rows.extent};
    places.back() = {columns.loop, places.back().extent / columns.extent, columns.extent};
    places.insert(places.end(), {rows, columns});
    return;
  }
}

int lanes_in(int64_t extent) { return static_cast<int>(std::min<int64_t>(extent & -extent, 4)); }

int64_t largest_divisor(int64_t number, int64_t limit) {
  while (number % limit != 0) --limit;
  return limit;
}

// A product sums a[row, term] * b[term, column], where the columns are the last loop. A thread takes a tile of rows and
// columns, so that each load serves several sums, and a block takes neighbouring tiles in both directions. This cuts
// the tile's loops out of `places`, and gives them. It gives none for any other nest.
std::vector<Piece> cut_product_tile(const LoopNest& nest, std::vector<Piece>& places) {
  if (places.size() < 2 || nest.accesses.size() != 3 || nest.kernel.body.size() > kLongestProduct) return {};
  const bool a_is_first = nest.accesses[0].strides[places.back().loop] == 0;
  const Dims& a = nest.accesses[a_is_first ? 0 : 1].strides;
  const Dims& b = nest.accesses[a_is_first ? 1 : 0].strides;
  if (a[places.back().loop] != 0 || b[places.back().loop] != 1) return {};
  Piece* rows = nullptr;
  for (Piece& piece : std::span(places).first(places.size() - 1)) {
    if (b[piece.loop] == 0 && (rows == nullptr || lanes_in(piece.extent) >= lanes_in(rows->extent))) rows = &piece;
  }
  if (rows == nullptr) return {};

  std::vector<Piece> tile;
  std::vector<Piece> block;
  for (const auto& [piece, most_tiles] : {std::pair(rows, 4), {&places.back(), 10}}) {
    const int64_t lanes = tile.emplace_back(Piece{piece->loop, lanes_in(piece->extent)}).extent;
    piece->step =
        lanes *
        block.emplace_back(Piece{piece->loop, largest_divisor(piece->extent / lanes, most_tiles), lanes}).extent;
    piece->extent /= piece->step;
  }
  places.insert(places.end(), block.begin(), block.end());
  std::erase_if(tile, [](const Piece& piece) { return piece.extent == 1; });
  return tile;
}

// Appends loops to a sweep. Neighbours become one where every access goes on evenly from one to the other.
void append_loops(const LoopNest& nest, const std::vector<Piece>& pieces, LoopNest& to) {
  const size_t first = to.extents.size();
  for (const auto& [loop, extent, step] : pieces) {
    if (extent == 1) continue;
    bool continues = to.extents.size() > first;
    for (size_t i = 0; continues && i < nest.accesses.size(); ++i) {
      continues = to.accesses[i].strides.back() == nest.accesses[i].strides[loop] * step * extent;
    }
    if (!continues) to.extents.push_back(1);
    to.extents.back() *= extent;
    for (size_t i = 0; i < nest.accesses.size(); ++i) {
      to.accesses[i].strides.resize(to.extents.size());
      to.accesses[i].strides.back() = nest.accesses[i].strides[loop] * step;
    }
  }
}

AccessMode mode_of(const Schedule& schedule, const LoopNest& nest, const Access& access) {
  const Statement& statement = nest.statement_of(access);
  if (statement.kind == Kind::kStore) {
    const std::optional<Loops> reduced = reduced_loops(nest, access);
    if (!reduced) return AccessMode::kAtomic;
    if (access.start == Access::Start::kIdentity) return AccessMode::kReduceAfresh;
    if (access.start == Access::Start::kZero) return AccessMode::kSumAfresh;
    return *reduced != 0 ? AccessMode::kReduce : AccessMode::kPlain;
  }
  const bool is_one_constant = statement.kind == Kind::kLoad && statement.offset == Statement::kNone &&
                               schedule.buffers[access.buffer].kind == Buffer::Kind::kConstant &&
                               loops_of(nest.extents, access.strides) == 0;
  return is_one_constant ? AccessMode::kImmediate : AccessMode::kPlain;
}

class Sweeper {
 public:
  Sweeper(Schedule& schedule, int multiprocessors) : schedule_(schedule), blocks_(kBlocksToFill * multiprocessors) {}

  std::vector<Sweep> run(const LoopNest& nest) && {
    const auto reduction_of = [&](const Access& store) { return reduced_loops(nest, store).value_or(0); };
    std::vector<Loops> reductions;
    for (const Access& access : nest.accesses) {
      const Loops loops = nest.statement_of(access).kind == Kind::kStore ? reduction_of(access) : 0;
      if (loops != 0 && std::ranges::count(reductions, loops) == 0) reductions.push_back(loops);
    }
    // The other stores go with the last, since they may overwrite what the nest loads.
    for (; reductions.size() > 1; reductions.pop_back()) {
      add(keeping(nest, [&](const Access& store) { return reduction_of(store) == reductions.back(); }),
          reductions.back());
    }
    const Loops last = reductions.empty() ? 0 : reductions.front();
    add(keeping(nest, [&](const Access& store) { return reduction_of(store) == 0 || reduction_of(store) == last; }),
        last);
    return std::move(sweeps_);
  }

 private:
  void add(const LoopNest& nest, Loops reduced) {
    Sweep sweep{.nest = nest};
    sweep.nest.extents.clear();
    for (Access& access : sweep.nest.accesses) access.strides.clear();
    for (const Access& access : nest.accesses) sweep.modes.push_back(mode_of(schedule_, nest, access));

    std::vector<Piece> places;
    std::vector<Piece> terms;
    for (int loop = 0; loop < nest.kernel.rank; ++loop) {
      if (nest.extents[loop] == 1) continue;
      sweep.is_along_terms = (reduced >> loop & 1) != 0;
      (sweep.is_along_terms ? terms : places).push_back({loop, nest.extents[loop]});
    }
    if (terms.empty()) tile_transposition(nest, places);
    const std::vector<Piece> tile =
        terms.empty() || sweep.is_along_terms ? std::vector<Piece>() : cut_product_tile(nest, places);
    append_loops(nest, places, sweep.nest);
    for (const Piece& piece : tile) append_loops(nest, {piece}, sweep.nest);
    sweep.place_rank = static_cast<int>(sweep.nest.extents.size());
    append_loops(nest, terms, sweep.nest);

    const int64_t parts = tile.empty() ? share_out(sweep) : share_out_tiles(sweep, tile);
    parts > 1 ? add_in_parts(std::move(sweep), parts) : sweeps_.push_back(std::move(sweep));
  }

  // These two choose the sweep's span, and give the number of parts that it should have.

  // Blocks of few tiles load the same operands over and over, which only a small product can afford.
  int64_t share_out_tiles(Sweep& sweep, const std::vector<Piece>& tile) const {
    sweep.lanes.assign(sweep.nest.extents.size(), 1);
    sweep.lanes.back() = lanes_in(sweep.nest.extents.back());
    int64_t tile_size = 1;
    for (size_t i = 0; i < tile.size(); ++i)
      tile_size *= sweep.lanes[sweep.place_rank - tile.size() + i] = tile[i].extent;
    const int64_t tiles = sweep.places() / tile_size;
    const int64_t steps = sweep.terms() / sweep.lanes.back();
    const int64_t wanted = std::max({tiles * 9 / 8 / (blocks_ / kBlocksToFill),
                                     std::min(sweep.iterations() >> 20, kWarp), kBlockThreads / steps, int64_t{1}});
    const int64_t teams = std::min(round_down_to_power(std::min<int64_t>(wanted, kBlockThreads)), tiles);
    sweep.span = teams * tile_size;
    const int64_t steps_of_thread = steps * teams / kBlockThreads;
    const int64_t blocks = (tiles + teams - 1) / teams;
    return steps_of_thread > kMostStepsOfTile ? std::min(blocks_ / 2 / blocks, steps_of_thread * 4 / kMostStepsOfTile)
                                              : 1;
  }

  // Small work is spread as thinly as it goes, for its time is all latency.
  int64_t share_out(Sweep& sweep) const {
    const int64_t most = sweep.terms() > 1 ? kTermsOfBlock : kElementsOfBlock;
    const int64_t elements = std::clamp<int64_t>(sweep.iterations() * 2 / blocks_, kBlockThreads, most);
    const int64_t wanted = std::max(elements / sweep.terms(), sweep.is_along_terms ? 1 : kWarp);
    sweep.span = std::min(round_down_to_power(wanted), sweep.places());
    const int64_t blocks = (sweep.places() + sweep.span - 1) / sweep.span;
    const int64_t terms_of_block = sweep.span * sweep.terms();
    return terms_of_block > kMostTermsOfBlock ? std::min(blocks_ / blocks, terms_of_block / kTermsOfBlock) : 1;
  }

  void add_in_parts(Sweep sweep, int64_t parts) {
    LoopNest& nest = sweep.nest;
    Dims extents = sweep.place_extents();
    extents.insert(extents.begin(), parts);
    LoopNest combination{.kernel = {.rank = sweep.place_rank + 1}, .extents = extents, .origin = nest.origin};
    combination.guard = nest.guard;
    std::vector<std::pair<Statement, Access>> stores;
    for (size_t i = 0; i < nest.accesses.size(); ++i) {
      Access& access = nest.accesses[i];
      access.strides.insert(access.strides.begin(), 0);
      if (sweep.modes[i] < AccessMode::kReduce) continue;
      auto& [store, target] = stores.emplace_back(nest.statement_of(access), access);
      target.strides.resize(extents.size());
      const int partials = schedule_.add({.dtype = store.dtype, .size = element_count(extents), .origin = nest.origin});
      store.operands[0] =
          combination.append({.kind = Kind::kLoad, .dtype = store.dtype}, {partials, 0, row_major_strides(extents)});
      access = {.buffer = partials, .strides = row_major_strides(extents), .statement = access.statement};
      access.strides.resize(nest.extents.size() + 1);
      sweep.modes[i] = AccessMode::kReduceAfresh;
    }
    for (auto& [store, target] : stores) combination.append(store, std::move(target));
    nest.extents.insert(nest.extents.begin(), sweep.parts = parts);
    ++sweep.place_rank;
    if (!sweep.lanes.empty()) sweep.lanes.insert(sweep.lanes.begin(), 1);
    sweeps_.push_back(std::move(sweep));
    add(combination, 1);
  }

  Schedule& schedule_;
  int64_t blocks_;  // That fill the GPU.
  std::vector<Sweep> sweeps_;
};

// The constant that a store copies to the whole of its buffer, if it does.
const std::byte* filler_of(const Schedule& schedule, const LoopNest& nest, const Access& store) {
  const Statement& statement = nest.statement_of(store);
  const auto load = std::ranges::find(nest.accesses, statement.operands[0], &Access::statement);
  if (statement.fn != Fn::kCopy || statement.offset != Statement::kNone || load == nest.accesses.end() ||
      mode_of(schedule, nest, *load) != AccessMode::kImmediate ||
      !Layout{nest.extents, store.strides, store.base}.collapsed().is_identity(schedule.buffers[store.buffer].size)) {
    return nullptr;
  }
  return schedule.buffers[load->buffer].constant.data<std::byte>() + load->base * size_of(statement.dtype);
}

bool reduces_into_all(const Schedule& schedule, const LoopNest& nest, const Access& store) {
  const Loops reduced = reduced_loops(nest, store).value_or(0);
  int64_t places = 1;
  for (int loop = 0; loop < nest.kernel.rank; ++loop) places *= (reduced >> loop & 1) != 0 ? 1 : nest.extents[loop];
  return reduced != 0 && places == schedule.buffers[store.buffer].size;
}

}  // namespace

int64_t Sweep::places() const { return element_count(place_extents()); }
int64_t Sweep::terms() const { return element_count(Dims(nest.extents.begin() + place_rank, nest.extents.end())); }

std::vector<Sweep> sweeps_of(const LoopNest& nest, Schedule& schedule, int multiprocessors) {
  return Sweeper(schedule, multiprocessors).run(nest);
}

// A write is the only use of its base, so nothing reads a buffer between two stores to it.
void drop_fills(Schedule& schedule) {
  absl::flat_hash_map<int, std::pair<LoopNest*, const std::byte*>> fills;
  for (Schedule::Step& step : schedule.steps) {
    auto* nest = std::get_if<LoopNest>(&step);
    for (Access& access : nest != nullptr ? std::span(nest->accesses) : std::span<Access>()) {
      const Statement& store = nest->statement_of(access);
      if (store.kind != Kind::kStore) continue;
      const auto [filling, filler] = std::exchange(fills[access.buffer], {nest, filler_of(schedule, *nest, access)});
      if (filler == nullptr || !reduces_into_all(schedule, *nest, access)) continue;
      const std::span bytes(filler, size_of(store.dtype));
      if (std::memcmp(filler, identity_of(store.fn, store.dtype).data(), bytes.size()) == 0) {
        access.start = Access::Start::kIdentity;
      } else if (store.fn == Fn::kAdd && std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes)) {
        access.start = Access::Start::kZero;
      } else {
        continue;
      }
      *filling = keeping(*filling, [&](const Access& other) { return other.buffer != access.buffer; });
    }
  }
  std::erase_if(schedule.steps, [](const Schedule::Step& step) {
    return std::holds_alternative<LoopNest>(step) && std::get<LoopNest>(step).accesses.empty();
  });
}

}  // namespace tensormill::ir
