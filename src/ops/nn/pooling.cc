// Maxima and means over sliding windows.
#include <absl/functional/function_ref.h>

#include <algorithm>

#include "ops/math/elementwise.h"
#include "ops/nn/windows.h"

namespace tensormill::ops {
namespace {

// A window of up to this many taps is unrolled: each tap is a strided read, and all fuse into one elementwise loop.
constexpr int64_t kUnrolledTaps = 16;

Windows pooling_windows(const OpContext& op, const Shape& images) {
  return slide(op, images, spatial_attr(op, "ksize"));
}

// Without the taps that see only padding in every position, a window needs less padding than the images' own size.
Windows trimmed(Windows windows) {
  for (ir::Window& window : windows) {
    const int64_t padding = std::min(window.padding, std::max<int64_t>(window.output - 1, 0) * window.stride);
    window.taps = std::min(window.taps - (window.padding - padding), std::max<int64_t>(window.input + padding, 1));
    window.padding = padding;
  }
  return windows;
}

// The padding that the last window reaches.
int64_t padding_after(const ir::Window& window) {
  return std::max<int64_t>((window.output - 1) * window.stride + window.taps - window.padding - window.input, 0);
}

Shape pooled_shape(const OpContext& op, const Shape& given) {
  const Shape images = to_channels_last(op, given);
  const Windows windows = pooling_windows(op, images);
  return from_channels_last(op, {images[0], windows[0].output, windows[1].output, images[3]});
}

// The windows of one pooling, on channels-last images. What is computed for each window has the axes [batch, height,
// width, tap row, tap column, channels]. Taps come in blocks: one for each tap of a small window, or else one for all.
class Pool {
 public:
  struct Block {
    Pair first;
    Pair taps;
  };
  using BlockFormula = absl::FunctionRef<Value(const Block&)>;

  Pool(const Lowering& op, const Dims& images)
      : op_(op), images_(to_channels_last(op, images).dims()), windows_(trimmed(pooling_windows(op, images_))) {
    const auto [rows, columns] = windows_;
    before_ = {0, rows.padding, columns.padding, 0};
    after_ = {0, padding_after(rows), padding_after(columns), 0};
    if (rows.taps * columns.taps > kUnrolledTaps) {
      blocks_.push_back({{0, 0}, {rows.taps, columns.taps}});
      return;
    }
    for (int64_t row = 0; row < rows.taps; ++row) {
      for (int64_t column = 0; column < columns.taps; ++column) blocks_.push_back({{row, column}, {1, 1}});
    }
  }

  // From arrays in the op's format, and back.
  Value padded_images(const Value& x, const ir::Operand& filler) const {
    return padded(widen(to_channels_last(op_, x)), filler);
  }
  Value per_window(const Value& y) const {
    return reshape(widen(to_channels_last(op_, y)),
                   {images_[0], windows_[0].output, windows_[1].output, 1, 1, images_[3]});
  }
  Value pooled_result(const Value& y) const { return result(reshape(y, {y.dim(0), y.dim(1), y.dim(2), y.dim(5)})); }

  // A block of taps from each window of padded images.
  Value taps(const Value& x, const Block& block) const { return read(x, layout(x.dims(), block)); }

  // Combines a formula's values over each window.
  Value fold(Fn fn, BlockFormula of) const {
    Value folded;
    for (const Block& block : blocks_) {
      const Value part = reduce(fn, of(block), {3, 4}, true);
      folded = folded ? map(fn, folded, part) : part;
    }
    return folded;
  }
  Value fold(Fn fn, const Value& x) const {
    return fold(fn, [&](const Block& block) { return taps(x, block); });
  }

  // The reverse, as the op's result: each pixel is the sum of a formula's values at the taps that fall on it.
  Value spread(DType dtype, BlockFormula of) const {
    Dims dims = images_;
    bool overlaps = false;
    bool tiles = true;
    for (int axis : {1, 2}) {
      const ir::Window& window = windows_[axis - 1];
      dims[axis] += before_[axis] + after_[axis];
      overlaps |= window.stride < window.taps && window.output > 1;
      tiles &= window.output * window.taps == dims[axis];
    }
    Value total = tiles && !overlaps ? undefined(op_.builder(), dtype, dims) : full(op_.builder(), dtype, dims, 0);
    const Fn fn = overlaps ? Fn::kAdd : Fn::kCopy;
    for (const Block& block : blocks_) total = write(fn, total, of(block), layout(dims, block));
    return result(slice(total, before_, images_));
  }

  // How many taps of each window are not padding.
  ir::Operand tap_counts(DType dtype) const {
    if (!is_padded()) return windows_[0].taps * windows_[1].taps;
    return fold(Fn::kAdd, padded(full(op_.builder(), dtype, one_plane(), 1), 0));
  }

  // One padded plane that numbers the pixels in order. Padding comes after them all.
  Value pixel_numbers() const {
    const DType dtype = std::in_range<int32_t>(pixel_count()) ? DType::kInt32 : DType::kInt64;
    return padded(cast(iota(op_.builder(), ir::Layout::dense(one_plane())), dtype), pixel_count());
  }
  int64_t pixel_count() const { return images_[1] * images_[2]; }

 private:
  Dims one_plane() const { return {1, images_[1], images_[2], 1}; }
  bool is_padded() const { return before_ != Dims(4, 0) || after_ != Dims(4, 0); }
  Value padded(const Value& x, const ir::Operand& filler) const {
    return is_padded() ? pad(x, before_, after_, filler) : x;
  }
  Value result(const Value& x) const { return from_channels_last(op_, cast(x, op_.attr<DType>("T"))); }

  ir::Layout layout(const Dims& dims, const Block& block) const {
    const auto [rows, columns] = windows_;
    const Dims strides = row_major_strides(dims);
    return {.extents = {dims[0], rows.output, columns.output, block.taps[0], block.taps[1], dims[3]},
            .strides = {strides[0], rows.stride * strides[1], columns.stride * strides[2], strides[1], strides[2], 1},
            .base = block.first[0] * strides[1] + block.first[1] * strides[2]};
  }

  const Lowering& op_;
  Dims images_;
  Windows windows_;
  Dims before_;
  Dims after_;
  std::vector<Block> blocks_;
};

// What loses to every element.
ir::Operand lowest(DType dtype) {
  if (kFloatTypes.contains(dtype)) return -kInfinity;
  return kUnsignedTypes.contains(dtype) ? 0 : std::numeric_limits<int64_t>::lowest() >> (64 - 8 * size_of(dtype));
}

// Which tap gives each window its maximum. Of several, it is the first.
class Winners {
 public:
  Winners(const Pool& pool, const Value& images) : pool_(pool), numbers_(pool.pixel_numbers()) {
    const Value x = pool.padded_images(images, lowest(images.dtype()));
    const Value greatest = pool.fold(Fn::kMax, x);
    winners_ = pool.fold(Fn::kMin, [&](const Pool::Block& block) {
      const Value taps = pool.taps(x, block);
      return select(equal(taps, greatest) | is_nan(taps), pool.taps(numbers_, block), pool.pixel_count());
    });
  }

  // x at the taps of a block that won, and zero at the others.
  Value mask(const Value& x, const Pool::Block& block) const {
    return select(equal(pool_.taps(numbers_, block), winners_), x, 0);
  }

 private:
  const Pool& pool_;
  Value numbers_;
  Value winners_;
};

OpDef& pooling(OpRegistry& registry, const std::string& name) {
  return registry.op(name)
      .output("output: T")
      .attr("ksize: list(int)")
      .attr("strides: list(int)")
      .attr("padding: {SAME, VALID}")
      .attr(kDataFormat, "NHWC");
}

Shape pooled_input(const Inference& op) { return pooled_shape(op, op.input(0)); }

void define_max_pooling(OpRegistry& registry) {
  pooling(registry, "MaxPool")
      .input("input: T")
      .attr("T", kRealTypes, DType::kFloat32)
      .shape(pooled_input)
      .lower([](Lowering& op) {
        const Value& x = op.input(0);
        const Pool pool(op, x.dims());
        return pool.pooled_result(pool.fold(Fn::kMax, pool.padded_images(x, lowest(x.dtype()))));
      })
      .gradient([](Backprop& op) { return apply_alike(op, "MaxPoolGrad", {op.input(0), op.output(), op.grad()}); });

  // These two move a gradient from the windows to their winners, and back. Each is the other's gradient.
  const auto routing = [&](const std::string& name, const std::string& reverse) -> OpDef& {
    return pooling(registry, name)
        .input("orig_input: T")
        .measured_input("orig_output: T")
        .input("grad: T")
        .gradient([reverse](Backprop& op) {
          return std::vector{zeros_like(op.input(0)), zeros_like(op.input(1)),
                             apply_alike(op, reverse, {op.input(0), op.input(1), op.grad()})};
        });
  };

  routing("MaxPoolGrad", "MaxPoolGradGrad")
      .attr("T", kRealTypes, DType::kFloat32)
      .shape([](const Inference& op) {
        merge(pooled_input(op), merge(op.input(1), op.input(2)));
        return op.input(0).with_rank(4);
      })
      .lower([](Lowering& op) {
        const Pool pool(op, op.input(0).dims());
        const Winners winners(pool, op.input(0));
        const Value gradient = pool.per_window(op.input(2));
        return pool.spread(gradient.dtype(), [&](const Pool::Block& block) { return winners.mask(gradient, block); });
      });

  routing("MaxPoolGradGrad", "MaxPoolGrad")
      .attr("T", kRealTypes)
      .shape([](const Inference& op) { return merge(pooled_shape(op, merge(op.input(0), op.input(2))), op.input(1)); })
      .lower([](Lowering& op) {
        const Pool pool(op, op.input(0).dims());
        const Winners winners(pool, op.input(0));
        const Value gradient = pool.padded_images(op.input(2), 0);
        return pool.pooled_result(pool.fold(
            Fn::kAdd, [&](const Pool::Block& block) { return winners.mask(pool.taps(gradient, block), block); }));
      });
}

void define_average_pooling(OpRegistry& registry) {
  pooling(registry, "AvgPool")
      .input("value: T")
      .attr("T", kFloatTypes)
      .shape(pooled_input)
      .lower([](Lowering& op) {
        const Pool pool(op, op.input(0).dims());
        const Value totals = pool.fold(Fn::kAdd, pool.padded_images(op.input(0), 0));
        return pool.pooled_result(totals / pool.tap_counts(totals.dtype()));
      })
      .gradient([](Backprop& op) { return apply_alike(op, "AvgPoolGrad", {shape_of(op.input(0)), op.grad()}); });

  pooling(registry, "AvgPoolGrad")
      .known_input("orig_input_shape: int32")
      .input("grad: T")
      .attr("T", kFloatTypes)
      .shape([](const Inference& op) {
        Shape images = op.shape_value(0).with_rank(4);
        merge(pooled_shape(op, images), op.input(1));
        return images;
      })
      .lower([](Lowering& op) {
        const Pool pool(op, op.output_dims());
        const Value gradient = pool.per_window(op.input(1));
        const Value share = gradient / pool.tap_counts(gradient.dtype());
        return pool.spread(share.dtype(), [&](const Pool::Block& /*block*/) { return Value(share); });
      })
      .gradient([](Backprop& op) { return std::vector{Output(), apply_alike(op, "AvgPool", {op.grad()})}; });
}

void define_ops(OpRegistry& registry) {
  define_max_pooling(registry);
  define_average_pooling(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
