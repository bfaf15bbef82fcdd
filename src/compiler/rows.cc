#include "compiler/rows.h"

#include <algorithm>

#include "compiler/threading.h"

namespace tensormill::ir {
namespace {

using Reach = Rows::Reach;

// Each time that a product is called it streams all its weights from the cache, or adds to all of their gradient.
constexpr int64_t kLeastRows = 96;
constexpr int64_t kLeastPixels = 768;
constexpr int64_t kElementsForEachSummed = 16;
constexpr int64_t kElementsForEachChannelPair = 128;

constexpr int64_t kRowsToShareUnevenly = 32;  // Of an image, for each thread.

// Weights of this size stay in a second-level cache.
constexpr size_t kCachedBytes = 544 << 10;
constexpr int64_t kLeastRowsWhenCached = 8;

// The outermost loop that is one.
int row_axis(const LoopNest& nest) {
  const auto* found = std::find_if(nest.extents.begin(), nest.extents.end() - 1, [](int64_t n) { return n > 1; });
  return static_cast<int>(found - nest.extents.begin());
}

bool keeps_to_own_share(const LoopNest& nest, const Access& access, int axis, int64_t buffer_size) {
  Layout row{nest.extents, access.strides, access.base};
  row.extents[axis] = 1;
  return nest.statement_of(access).offset == Statement::kNone &&
         access.strides[axis] * nest.extents[axis] == buffer_size && row.lowest() >= 0 &&
         row.highest() < access.strides[axis];
}

Rows rows_of_nest(const Schedule& schedule, const LoopNest& nest, int threads) {
  const int axis = row_axis(nest);
  Rows rows{.count = nest.extents[axis]};
  for (const Access& access : nest.accesses) {
    const bool writes = nest.statement_of(access).kind == Statement::Kind::kStore;
    Rows::Touch& touch =
        rows.touches.emplace_back(Rows::Touch{access.buffer, writes, Reach::kAnywhere, access.strides[axis]});
    if (access.buffer == Access::kNoBuffer) {
      if (touch.stride != 0) rows.count = 0;  // Every slice would count from the same number.
    } else if (keeps_to_own_share(nest, access, axis, schedule.buffers[access.buffer].size)) {
      touch.reach = Reach::kOwnShare;
    } else if (const Sharing sharing = sharing_of(schedule, nest, access, axis, threads); sharing != Sharing::kNone) {
      touch.reach = Reach::kAccumulated;
      if (sharing == Sharing::kUnsafe) rows.count = 0;
    }
  }
  return rows;
}

// The geometry's own count of rows, and how they relate the first operand, the second and the result.
struct Product {
  enum class Kind : uint8_t { kBatched, kWeighted, kGradientOfWeights, kRowsOfImage };

  Kind kind;
  int64_t* rows;
  int64_t least;
};

Product product_of(Instruction& instruction) {
  if (auto* dot = std::get_if<Dot>(&instruction.detail)) {
    const auto& [batch, m, n, k, transpose_a, transpose_b] = *dot;
    if (batch > 1) return {Product::Kind::kBatched, &dot->batch, 1};
    if (!transpose_a) return {Product::Kind::kWeighted, &dot->m, kLeastRows};
    return {Product::Kind::kGradientOfWeights, transpose_b ? nullptr : &dot->k,
            std::max(kLeastRows, kElementsForEachSummed * m * n / (m + n))};
  }
  auto& [pass, batch, in, out, windows, is_depthwise] = std::get<Convolution>(instruction.detail);
  if (is_depthwise && batch == 1 && pass == Convolution::Pass::kForward) {
    return {Product::Kind::kRowsOfImage, &windows[0].output, 1};
  }
  const int64_t pairs = is_depthwise ? 0 : in * out;
  const auto images_for = [&](int64_t pixels) { return 1 + (pixels - 1) / (windows[0].output * windows[1].output); };
  if (pass != Convolution::Pass::kFilterGradient) return {Product::Kind::kWeighted, &batch, images_for(kLeastPixels)};
  return {Product::Kind::kGradientOfWeights, &batch,
          images_for(std::max(kLeastPixels, kElementsForEachChannelPair * pairs / (in + out)))};
}

Rows rows_of_call(const Schedule& schedule, const Call& call, int threads) {
  Rows rows;
  for (int operand : call.operands) rows.touches.push_back({operand, false});
  if (call.instruction.opcode == Opcode::kCheck) return rows;
  rows.touches.push_back({call.result, true, Reach::kAccumulated});

  Instruction instruction = call.instruction;
  const auto [kind, count, least] = product_of(instruction);
  const auto size = [&](int touch) { return schedule.buffers[rows.touches[touch].buffer].size; };
  if (count == nullptr) return rows;
  if (kind == Product::Kind::kRowsOfImage) {
    // Its windows overlap, so it can only begin a band. Long rows must not leave the steps after it unevenly shared.
    if (*count % threads != 0 && *count < kRowsToShareUnevenly * threads) return rows;
    rows.count = *count;
    rows.needs_position = true;
    rows.touches[2] = {call.result, true, Reach::kOwnShare, size(2) / rows.count};
    return rows;
  }
  // Threads had better share out weights that are larger than the rest, unless each can keep them all in its cache.
  const Buffer& weights = schedule.buffers[call.operands[1]];
  const bool is_weighted = kind == Product::Kind::kWeighted;
  const bool is_cached = is_weighted && instruction.opcode == Opcode::kDot && weights.is_reread &&
                         weights.bytes() <= kCachedBytes && *count < 2 * least;
  if (is_weighted && !is_cached && size(1) > 2 * (size(0) + size(2))) return rows;
  rows.count = *count;
  rows.least = is_cached ? std::max(kLeastRowsWhenCached, *count / 2) : least;
  for (int i = 0; i < 3; ++i) {
    if ((i == 1 && is_weighted) || (i == 2 && kind == Product::Kind::kGradientOfWeights)) continue;
    rows.touches[i].reach = Reach::kOwnShare;
    rows.touches[i].stride = size(i) / rows.count;
  }
  return rows;
}

}  // namespace

Rows rows_of(const Schedule& schedule, const Schedule::Step& step, int threads) {
  const auto* nest = std::get_if<LoopNest>(&step);
  return nest != nullptr ? rows_of_nest(schedule, *nest, threads)
                         : rows_of_call(schedule, std::get<Call>(step), threads);
}

Schedule::Step first_rows(Schedule::Step step, int64_t count) {
  if (auto* nest = std::get_if<LoopNest>(&step)) {
    nest->extents[row_axis(*nest)] = count;
  } else {
    *product_of(std::get<Call>(step).instruction).rows = count;
  }
  return step;
}

}  // namespace tensormill::ir
