// Each element finds its own place, so that all can move at once: first within a short run, by counting the elements
// before it, and then in each merge of two runs, by searching the other. A run keeps only its first k.
#include "ops/array/merge_sort.h"

#include <algorithm>
#include <array>

#include "compiler/builder.h"
#include "ops/array/binary_search.h"

namespace tensormill::ops {
namespace {

using ir::Fn;
using ir::Layout;
using ir::Value;

constexpr int64_t kFirstRun = 64;

// Integers that rise as x falls.
Value keys_of(const Value& x) {
  if (!kFloatTypes.contains(x.dtype())) return ~x;
  const Value wide = widen(x);
  const Value bits = bitcast(abs(wide), wide.dtype() == DType::kFloat32 ? DType::kInt32 : DType::kInt64);
  const Value lowest = constant(x.builder(), identity_of(Fn::kMax, bits.dtype()));
  return select(not_equal(wide, wide), lowest, select(wide < 0, bits, -bits));
}

// Both are [rows, runs, length].
struct Runs {
  Value keys;
  Value columns;

  // Cuts [rows, runs, length] into groups of `size` along an axis. What fills up the last group sorts last.
  Runs grouped(int axis, int64_t size) const {
    Dims after(3, 0);
    after[axis] = (size - keys.dim(axis) % size) % size;
    if (after[axis] == 0) return *this;
    const Value highest = constant(keys.builder(), identity_of(Fn::kMin, keys.dtype()));
    return {pad(keys, Dims(3, 0), after, highest), pad(columns, Dims(3, 0), after, 0)};
  }

  // Moves each element to its place within its own run of `length`, and keeps the first k of each run.
  Runs moved(const Value& places, int64_t length, int64_t k) const {
    const Dims flat{keys.size() / length, length};
    const Dims dims{keys.dim(0), flat[0] / keys.dim(0), length};
    const auto move = [&](const Value& x) {
      const Value result = write(Fn::kCopy, undefined(x.builder(), x.dtype(), dims), reshape(x, flat),
                                 {flat, {length, 0}}, reshape(places, flat));
      x.builder().mark_injective(result.id());
      return slice(result, {0, 0, 0}, {dims[0], dims[1], std::min(k, length)});
    };
    return {move(keys), move(columns)};
  }
};

// Of equal keys, the earlier stays first.
Value precedes(const Value& other, const Value& key, const Value& is_earlier) {
  return (other < key) | (equal(other, key) & is_earlier);
}

Runs sort_short_runs(const Runs& row, int64_t k) {
  const int64_t length = std::min(kFirstRun, row.keys.dim(2));
  const Runs runs = row.grouped(2, length);
  const Dims pairs{runs.keys.size() / length, length, length};
  ir::Builder& builder = row.keys.builder();
  const Value is_before = precedes(read(runs.keys, {pairs, {length, 1, 0}}), read(runs.keys, {pairs, {length, 0, 1}}),
                                   iota(builder, pairs, 1) < iota(builder, pairs, 2));
  return runs.moved(cast(sum(cast(is_before, DType::kInt32), {1}), DType::kInt64), length, k);
}

Runs merge_pairs(const Runs& any, int64_t k) {
  const Runs runs = any.grouped(1, 2);
  const int64_t length = runs.keys.dim(2);
  const Dims dims{runs.keys.size() / (2 * length), 2, length};
  ir::Builder& builder = runs.keys.builder();
  const Layout other_run{dims, {2 * length, -length, 0}, length};
  const Value passed = count_leading(builder, dims, length, [&](const Value& index) {
    return precedes(read(runs.keys, other_run, index), reshape(runs.keys, dims), iota(builder, dims, 1) > 0);
  });
  return runs.moved(iota(builder, dims, 2) + passed, 2 * length, k);
}

}  // namespace

Value columns_of_greatest(const Value& x, int64_t k) {
  const Dims dims{x.dim(0), 1, x.dim(1)};
  Runs runs = sort_short_runs({reshape(keys_of(x), dims), cast(iota(x.builder(), dims, 2), DType::kInt32)}, k);
  while (runs.keys.dim(1) > 1) runs = merge_pairs(runs, k);
  return reshape(runs.columns, {x.dim(0), k});
}

}  // namespace tensormill::ops
