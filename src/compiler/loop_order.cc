#include "compiler/loop_order.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>
#include <vector>

namespace tensormill::ir {
namespace {

using Kind = Statement::Kind;

constexpr int64_t kLeastElements = 4096;  // Smaller nests keep their order, and so share their kernels.
constexpr int64_t kLanes = 16;
constexpr int64_t kElementsOfTile = 4096;
constexpr int64_t kShortestTile = 128;

// Costs are in about the time of one vector operation.
constexpr double kCostOfRow = 4;
constexpr double kCostOfFoldingLanes = 16;
constexpr double kCostOfGather = 32;
constexpr double kCostOfScatter = 64;
constexpr double kLargestCostWorthMoving = 0.7;  // As a share of the present cost.

// Whether the stores give the same result in any order, but for rounding.
bool can_reorder(const LoopNest& nest) {
  return std::ranges::all_of(nest.accesses, [&](const Access& access) {
    const Statement& statement = nest.statement_of(access);
    return statement.kind != Kind::kStore ||
           (statement.offset == Statement::kNone &&
            (statement.fn != Fn::kCopy || Layout{nest.extents, access.strides}.is_injective()));
  });
}

double cost_of_vector(const Statement& access, int64_t stride, bool has_varying_offsets) {
  if (access.kind == Kind::kIndex) return 2;
  if (has_varying_offsets || stride_kind(stride) == Stride::kAny) {
    return access.kind == Kind::kLoad ? kCostOfGather : kCostOfScatter;
  }
  return stride == 1 ? 1 : 2.0 * static_cast<double>(std::abs(stride));
}

// For each element, with this loop innermost.
double cost_along(const LoopNest& nest, int axis) {
  const std::vector<Statement>& body = nest.kernel.body;
  std::vector<bool> varying(body.size());
  const auto varies = [&](int16_t statement) -> bool { return statement != Statement::kNone && varying[statement]; };
  double row = kCostOfRow;
  double vector = 0;
  auto access = nest.accesses.begin();
  for (size_t i = 0; i < body.size(); ++i) {
    const Statement& statement = body[i];
    if (!statement.is_access()) {
      varying[i] = std::ranges::any_of(statement.operands, varies);
      (varying[i] ? vector : row) += 1;
      continue;
    }
    const int64_t stride = (access++)->strides[axis];
    varying[i] = stride != 0 || varies(statement.offset);
    row += 1;
    if (varying[i]) {
      vector += cost_of_vector(statement, stride, varies(statement.offset));
    } else if (statement.kind == Kind::kStore) {
      row += kCostOfFoldingLanes;
    }
  }
  const int64_t extent = nest.extents[axis];
  const int64_t vectors = (extent + kLanes - 1) / kLanes;
  return (row + vector * static_cast<double>(vectors)) / static_cast<double>(extent);
}

int cheapest_axis(const LoopNest& nest) {
  int best = nest.kernel.rank - 1;
  double least = kLargestCostWorthMoving * cost_along(nest, best);
  for (int axis = best - 1; axis >= 0; --axis) {
    if (const double cost = cost_along(nest, axis); cost < least) std::tie(best, least) = std::pair(axis, cost);
  }
  return best;
}

// Puts one loop just outside the innermost, if a load that jumps along that one would then take neighbours in turn.
void follow_transposed_load(LoopNest& nest) {
  for (const Access& load : nest.accesses) {
    const auto unit = std::ranges::find(load.strides, 1) - load.strides.begin();
    const Statement& statement = nest.statement_of(load);
    if (statement.kind != Kind::kLoad || statement.stride != Stride::kAny || unit == nest.kernel.rank) continue;
    const auto move = [&](Dims& dims) { std::rotate(dims.begin() + unit, dims.begin() + unit + 1, dims.end() - 1); };
    move(nest.extents);
    for (Access& access : nest.accesses) move(access.strides);
    return;
  }
}

// `tiles` runs of `length` steps along an axis, from step `first`, with a new innermost loop over each run.
LoopNest tiled(LoopNest nest, int axis, int64_t first, int64_t tiles, int64_t length) {
  nest.extents[axis] = tiles;
  nest.extents.push_back(length);
  ++nest.kernel.rank;
  for (Access& access : nest.accesses) {
    const int64_t stride = access.strides[axis];
    access.base += first * stride;
    access.strides[axis] *= length;
    access.strides.push_back(stride);
    nest.kernel.body[access.statement].stride = stride_kind(stride);
  }
  return nest;
}

void append_ordered(LoopNest nest, std::vector<Schedule::Step>& steps) {
  const auto append = [&](LoopNest part) {
    follow_transposed_load(part);
    steps.emplace_back(std::move(part));
  };
  const int axis = cheapest_axis(nest);
  if (axis == nest.kernel.rank - 1) return append(std::move(nest));

  const int64_t extent = nest.extents[axis];
  const int64_t passed = element_count(Dims(nest.extents.begin() + axis + 1, nest.extents.end()));
  const int64_t tile = std::max(kElementsOfTile / passed / kLanes * kLanes, kShortestTile);
  if (extent < 2 * tile) return append(tiled(std::move(nest), axis, 0, 1, extent));
  append(tiled(nest, axis, 0, extent / tile, tile));
  if (const int64_t rest = extent % tile; rest > 0) append(tiled(std::move(nest), axis, extent - rest, 1, rest));
}

}  // namespace

Schedule order_loops(Schedule schedule) {
  for (Schedule::Step& step : std::exchange(schedule.steps, {})) {
    auto* nest = std::get_if<LoopNest>(&step);
    if (nest != nullptr && element_count(nest->extents) >= kLeastElements && can_reorder(*nest)) {
      append_ordered(std::move(*nest), schedule.steps);
      continue;
    }
    if (auto* band = std::get_if<Band>(&step)) {
      for (Schedule& body : band->bodies) body = order_loops(std::move(body));
    }
    schedule.steps.push_back(std::move(step));
  }
  return schedule;
}

}  // namespace tensormill::ir
