#include "compiler/grid/scatters.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/rewriter.h"

namespace tensormill::ir {
namespace {

constexpr int64_t kLeastSizeOfTap = 16384;
constexpr int64_t kMostTaps = 4096;

bool is_uniform(const Instruction& instruction) {
  return instruction.size == 1 || (instruction.is_view() && instruction.layout().is_uniform());
}

bool depends_on_order(const Program& program, const Instruction& write) {
  if (write.opcode != Opcode::kWrite || write.is_injective) return false;
  if (write.fn != Fn::kCopy && (write.fn != Fn::kAdd || !kFloatTypes.contains(write.dtype))) return false;
  if (write.fn == Fn::kCopy && is_uniform(program[write.operands[1]])) return false;
  Layout places = write.layout();
  if (write.offsets() != kNoId)
    return places.size() > 1 && !(is_uniform(program[write.offsets()]) && places.is_injective());
  for (int axis = 0; write.fn == Fn::kAdd && axis < places.rank(); ++axis) {
    if (places.strides[axis] == 0) places.extents[axis] = 1;
  }
  return !places.is_injective();
}

bool overlaps_another(const Layout& layout, int axis) {
  for (int other = 0; other < layout.rank(); ++other) {
    const Layout pair{{layout.extents[axis], other == axis ? 1 : layout.extents[other]},
                      {layout.strides[axis], layout.strides[other]}};
    if (!pair.is_injective()) return true;
  }
  return false;
}

// Windows that overlap are added one tap at a time, if each tap is worth a launch. It needs no memory of its own.
Value add_tap_by_tap(const Value& base, const Value& x, const Layout& layout) {
  Layout one_tap = layout;
  Dims taps(layout.rank(), 1);
  while (!one_tap.is_injective()) {
    int shortest = -1;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      if (one_tap.extents[axis] > 1 && overlaps_another(one_tap, axis) &&
          (shortest < 0 || layout.extents[axis] < layout.extents[shortest])) {
        shortest = axis;
      }
    }
    if (shortest < 0) return {};
    std::swap(taps[shortest], one_tap.extents[shortest]);
  }
  if (one_tap.size() < kLeastSizeOfTap || element_count(taps) > kMostTaps) return {};
  const std::vector<int64_t> sources = Layout{taps, row_major_strides(layout.extents)}.positions();
  const std::vector<int64_t> targets = Layout{taps, layout.strides, layout.base}.positions();
  Value total = base;
  for (size_t tap = 0; tap < sources.size(); ++tap) {
    one_tap.base = targets[tap];
    total =
        write(Fn::kAdd, total, read(x, {one_tap.extents, row_major_strides(layout.extents), sources[tap]}), one_tap);
  }
  return total;
}

// The elements of one write. Those that go to one position are a crowd.
class Crowds {
 public:
  Crowds(const Value& base, const Layout& layout, const Value& offsets)
      : base_(base),
        layout_(layout),
        offsets_(offsets ? reshape(offsets, layout.extents) : Value()),
        numbers_(cast(iota(base.builder(), Layout::dense(layout.extents)),
                      layout.size() <= INT32_MAX ? DType::kInt32 : DType::kInt64)) {}

  Value copy(const Value& x) const {
    const Value cleared = scattered(Fn::kCopy, table(), full_like(numbers_, 0));
    const Value last = gathered(scattered(Fn::kMax, cleared, numbers_));
    return scattered(Fn::kCopy, base_, at(x, last));
  }

  // Each term is rounded to a multiple of one small power of two, which its crowd's largest term decides. That keeps
  // at least as many bits as adding them in turn would.
  Value add(const Value& terms) const {
    const Value leader = gathered(scattered(Fn::kCopy, table(), numbers_));
    const auto over_crowd = [&](Fn fn, const Value& x) {
      return at(write(fn, full_like(x, 0), x, anywhere(), cast(leader, DType::kInt64)), leader);
    };
    constexpr int64_t kExponentBits = int64_t{0x7ff} << 52;
    const Value x = cast(terms, DType::kFloat64);
    const Value is_finite = abs(x) < HUGE_VAL;
    const Value exponent = over_crowd(Fn::kMax, cast(bitcast(x, DType::kInt64) >> 52, DType::kInt32) & 0x7ff);
    const Value scale = bitcast(cast(maximum(exponent, 1), DType::kInt64) << 52, DType::kFloat64);
    const Value all_finite = bitcast(scale, DType::kInt64) < kExponentBits;

    // Where there are infinities, the two halves of the integer count those of each sign. A NaN is both.
    const Value infinities =
        cast(~is_finite & ~(x < 0), DType::kInt64) + (cast(~is_finite & ~(x > 0), DType::kInt64) << 32);
    const double unit = std::ldexp(1.0, 61 - std::bit_width(static_cast<uint64_t>(layout_.size())));
    const Value scaled = x / scale * unit;
    const Value rounded = map(Fn::kRound, scaled);
    const Value count = over_crowd(Fn::kAdd, select(all_finite, cast(rounded, DType::kInt64), infinities));
    Value total = cast(count, DType::kFloat64);
    if (terms.dtype() == DType::kFloat64) {
      const Value rest = select(all_finite, (scaled - rounded) * unit, 0);
      total = total + cast(over_crowd(Fn::kAdd, cast(rest, DType::kInt64)), DType::kFloat64) * (1 / unit);
    }
    const Value zero = full_like(x, 0);
    const Value infinite =
        select(equal(count & 0xffffffff, 0), zero, HUGE_VAL) - select(equal(count >> 32, 0), zero, HUGE_VAL);
    const Value sum = cast(select(all_finite, total * (1 / unit) * scale, infinite), terms.dtype());
    return scattered(Fn::kAdd, base_, select(equal(leader, numbers_), sum, -0.0));
  }

 private:
  Layout anywhere() const { return {layout_.extents, Dims(layout_.rank(), 0)}; }
  Value table() const { return undefined(base_.builder(), numbers_.dtype(), base_.dims()); }
  Value scattered(Fn fn, const Value& to, const Value& x) const { return write(fn, to, x, layout_, offsets_); }
  Value gathered(const Value& from) const { return read(from, layout_, offsets_); }
  Value at(const Value& x, const Value& number) const { return read(x, anywhere(), cast(number, DType::kInt64)); }

  Value base_;
  Layout layout_;
  Value offsets_;
  Value numbers_;
};

}  // namespace

Program order_scatters(const Program& program) {
  const auto needs_rewriting = [&](const Instruction& instruction) { return depends_on_order(program, instruction); };
  if (std::ranges::none_of(program.instructions, needs_rewriting)) return program;
  return Rewriter::rewrite(program, [&](const Rewriter& now, Id id) {
    const Instruction& write = program[id];
    if (!needs_rewriting(write)) return Value();
    const Crowds crowds(now[write.operands[0]], write.layout(),
                        write.offsets() != kNoId ? now[write.offsets()] : Value());
    const Value x = reshape(now[write.operands[1]], write.layout().extents);
    if (write.fn == Fn::kCopy) return crowds.copy(x);
    const Value total = write.offsets() == kNoId ? add_tap_by_tap(now[write.operands[0]], x, write.layout()) : Value();
    return total ? total : crowds.add(x);
  });
}

}  // namespace tensormill::ir
