// Lowers work on sliding windows to strided reads and writes. These objects last for one lowering.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "ops/nn/windows.h"

namespace tensormill::ops {

// The taps of windows that slide over channels-last images. What is computed for each tap has the axes [batch,
// windows..., taps..., channels]. Taps come in blocks: one for each tap of a small window, so that each is a strided
// read and all fuse into one elementwise loop, or else one block for all.
class Taps {
 public:
  struct Block {
    Dims first;
    Dims taps;
  };
  using Formula = absl::FunctionRef<Value(const Block&)>;

  // A window's padding may be negative, to skip the first inputs.
  Taps(ir::Builder& builder, int64_t batch, Windows windows, int64_t channels, int64_t most_unrolled = 16);

  Value padded(const Value& images, const ir::Operand& filler) const;
  Value per_window(const Value& y) const;  // Gives [batch, windows..., channels] its tap axes.
  Value pooled(const Value& y) const;      // The reverse.

  // A block of taps from each window of padded images, and from a filter of shape [taps..., channels].
  Value of_images(const Value& padded, const Block& block) const;
  Value of_filter(const Value& filter, const Block& block) const;

  // Combines a formula's values, or the taps of padded images, over each window.
  Value fold(Fn fn, Formula of) const;
  Value fold(Fn fn, const Value& padded) const;

  // The reverses of of_images and of_filter: each element is the sum of a formula's values at the taps that read it.
  Value sum_into_images(DType dtype, Formula of) const;
  Value sum_into_filter(DType dtype, Formula of) const;

  // sum_into_images of a value that all the taps of a window share.
  Value spread(const Value& x) const;

  // How many taps of each window are not padding.
  ir::Operand counts(DType dtype) const;

  // One padded plane that numbers the pixels in order. Padding comes after them all.
  Value pixel_numbers() const;
  int64_t pixel_count() const { return element_count(one_plane()); }

 private:
  int rank() const { return static_cast<int>(windows_.size()); }
  Dims one_plane() const { return dims_of(1, windows_, &ir::Window::input, 1); }
  bool is_padded() const { return padded_ != images_; }
  ir::Layout image_layout(const Dims& dims, const Block& block) const;
  ir::Layout filter_layout(const Block& block) const;

  ir::Builder& builder_;
  Windows windows_;
  Dims images_;
  Dims padded_;
  Dims before_;
  Dims after_;
  std::vector<Block> blocks_;
};

// What loses to every element.
ir::Operand lowest(DType dtype);

// Which tap gives each window its highest score. Of several, it is the first.
class Winners {
 public:
  Winners(const Taps& taps, Taps::Formula score);

  // The pixel that won each window.
  const Value& pixels() const { return winners_; }

  // x at the taps of a block that won, and zero at the others.
  Value mask(const Value& x, const Taps::Block& block) const;

 private:
  const Taps& taps_;
  Value numbers_;
  Value winners_;
};

}  // namespace tensormill::ops
