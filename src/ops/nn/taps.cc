#include "ops/nn/taps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

Dims axes_from(int first, int count) {
  Dims axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace

Taps::Taps(ir::Builder& builder, int64_t batch, Windows windows, int64_t channels, int64_t most_unrolled)
    : builder_(builder),
      windows_(std::move(windows)),
      images_(dims_of(batch, windows_, &ir::Window::input, channels)),
      padded_(images_),
      before_(images_.size(), 0),
      after_(images_.size(), 0) {
  Dims taps;
  for (int axis = 1; const ir::Window& window : windows_) {
    before_[axis] = std::max<int64_t>(window.padding, 0);
    after_[axis] = padding_after(window);
    padded_[axis] += before_[axis] + after_[axis];
    taps.push_back(window.taps);
    ++axis;
  }
  const int64_t count = element_count(taps);
  if (count > most_unrolled) {
    blocks_.push_back({Dims(rank(), 0), taps});
    return;
  }
  const Dims strides = row_major_strides(taps);
  for (int64_t tap = 0; tap < count; ++tap) {
    Block& block = blocks_.emplace_back(Dims(), Dims(rank(), 1));
    for (int axis = 0; axis < rank(); ++axis) block.first.push_back(tap / strides[axis] % taps[axis]);
  }
}

Value Taps::padded(const Value& images, const ir::Operand& filler) const {
  return is_padded() ? pad(images, before_, after_, filler) : images;
}

Value Taps::per_window(const Value& y) const {
  Dims dims = y.dims();
  dims.insert(dims.end() - 1, rank(), 1);
  return reshape(y, dims);
}

Value Taps::pooled(const Value& y) const {
  return reshape(y, dims_of(images_.front(), windows_, &ir::Window::output, images_.back()));
}

Value Taps::of_images(const Value& padded, const Block& block) const {
  return read(padded, image_layout(padded.dims(), block));
}

Value Taps::of_filter(const Value& filter, const Block& block) const { return read(filter, filter_layout(block)); }

Value Taps::fold(Fn fn, Formula of) const {
  Value folded;
  for (const Block& block : blocks_) {
    const Value part = reduce(fn, of(block), axes_from(1 + rank(), rank()), true);
    folded = folded ? map(fn, folded, part) : part;
  }
  return folded;
}

Value Taps::fold(Fn fn, const Value& padded) const {
  return fold(fn, [&](const Block& block) { return of_images(padded, block); });
}

Value Taps::sum_into_images(DType dtype, Formula of) const {
  bool overlaps = false;
  bool tiles = true;
  for (int axis = 1; const ir::Window& window : windows_) {
    overlaps |= window.stride < span_of(window) && window.output > 1;
    tiles &= window.output * window.taps == padded_[axis++];
  }
  Value total = tiles && !overlaps ? undefined(builder_, dtype, padded_) : full(builder_, dtype, padded_, 0);
  for (const Block& block : blocks_) {
    total = write(overlaps ? Fn::kAdd : Fn::kCopy, total, of(block), image_layout(padded_, block));
  }
  return slice(total, before_, images_);
}

// At a stride of one, each pixel can gather from the windows that cover it, in one pass.
Value Taps::spread(const Value& x) const {
  if (x.size() == 0 || std::ranges::any_of(windows_, [](const ir::Window& window) { return window.stride > 1; })) {
    return sum_into_images(x.dtype(), [&](const Block& /*block*/) { return Value(x); });
  }
  Windows mirrored = windows_;
  for (ir::Window& window : mirrored) {
    std::swap(window.input, window.output);
    window.padding = span_of(window) - 1 - window.padding;
  }
  const Taps back(builder_, images_.front(), std::move(mirrored), images_.back());
  return back.pooled(back.fold(Fn::kAdd, back.padded(pooled(x), 0)));
}

Value Taps::sum_into_filter(DType dtype, Formula of) const {
  Value filter = undefined(builder_, dtype, dims_of(1, windows_, &ir::Window::taps, images_.back()));
  for (const Block& block : blocks_) {
    filter = write(Fn::kCopy, filter, sum(of(block), axes_from(0, 1 + rank())), filter_layout(block));
  }
  return filter;
}

ir::Operand Taps::counts(DType dtype) const {
  if (!is_padded()) return element_count(dims_of(1, windows_, &ir::Window::taps, 1));
  return fold(Fn::kAdd, padded(full(builder_, dtype, one_plane(), 1), 0));
}

Value Taps::pixel_numbers() const {
  const DType dtype = std::in_range<int32_t>(pixel_count()) ? DType::kInt32 : DType::kInt64;
  return padded(cast(iota(builder_, ir::Layout::dense(one_plane())), dtype), pixel_count());
}

ir::Layout Taps::image_layout(const Dims& dims, const Block& block) const {
  const Dims strides = row_major_strides(dims);
  ir::Layout layout{dims_of(dims.front(), windows_, &ir::Window::output, dims.back()), strides};
  layout.extents.insert(layout.extents.end() - 1, block.taps.begin(), block.taps.end());
  for (int axis = 0; axis < rank(); ++axis) {
    const ir::Window& window = windows_[axis];
    const int64_t pixel = strides[axis + 1];
    layout.strides[axis + 1] *= window.stride;
    layout.strides.insert(layout.strides.end() - 1, window.dilation * pixel);
    layout.base += (block.first[axis] * window.dilation + before_[axis + 1] - window.padding) * pixel;
  }
  return layout;
}

ir::Layout Taps::filter_layout(const Block& block) const {
  Dims dims = dims_of(1, windows_, &ir::Window::taps, images_.back());
  dims.erase(dims.begin());
  Block with_channels = block;
  with_channels.first.push_back(0);
  with_channels.taps.push_back(dims.back());
  return ir::slice_layout(dims, with_channels.first, with_channels.taps);
}

ir::Operand lowest(DType dtype) {
  if (kFloatTypes.contains(dtype)) return -kInfinity;
  return kUnsignedTypes.contains(dtype) ? 0 : std::numeric_limits<int64_t>::lowest() >> (64 - 8 * size_of(dtype));
}

Winners::Winners(const Taps& taps, Taps::Formula score) : taps_(taps), numbers_(taps.pixel_numbers()) {
  const Value highest = taps.fold(Fn::kMax, score);
  winners_ = taps.fold(Fn::kMin, [&](const Taps::Block& block) {
    const Value scores = score(block);
    return select(equal(scores, highest) | is_nan(scores), taps.of_images(numbers_, block), taps.pixel_count());
  });
}

Value Winners::mask(const Value& x, const Taps::Block& block) const {
  return select(equal(taps_.of_images(numbers_, block), winners_), x, 0);
}

}  // namespace tensormill::ops
