// The patches under a sliding window, as a matrix with a row for each output pixel and a column for each tap and
// channel. It is never written out: two tables of offsets address the images, a block of pixels at a time.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "compiler/contraction.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {

// A box of output pixels. One that spans several images holds them whole, and one of several rows holds those whole.
struct PixelBlock {
  Range images;
  Range rows;
  Range columns;

  int64_t size() const { return images.size() * rows.size() * columns.size(); }
};

// The offsets between neighbouring images, rows and columns.
struct PixelStrides {
  int64_t image;
  int64_t row;
  int64_t column;

  int64_t at(int64_t i, int64_t y, int64_t x) const { return i * image + y * row + x * column; }
  int64_t of(const PixelBlock& block) const { return at(block.images.begin, block.rows.begin, block.columns.begin); }
};

constexpr PixelStrides dense_strides(int64_t height, int64_t width, int64_t channels) {
  return {height * width * channels, width * channels, channels};
}

class Patches {
 public:
  // Blocks have about `block_pixels` pixels at most. A window's padding may be negative.
  // A padded copy has `pixel_stride` elements for each pixel.
  Patches(int64_t batch, int64_t channels, const std::array<ir::Window, 2>& windows, int64_t block_pixels,
          int64_t pixel_stride);

  int64_t block_count() const { return counts_[0] * counts_[1] * counts_[2]; }
  PixelBlock block(int64_t index) const;

  // The offsets of a block's pixels from its first one, in an array with these strides.
  std::vector<int64_t> pixel_offsets(const PixelStrides& strides) const;

  int64_t pixels_in_block() const { return std::ssize(pixels_); }
  int64_t patch_size() const { return std::ssize(taps_); }

  // The elements of the buffer that `gather` needs.
  int64_t buffer_size() const { return padded_ ? shape_[0] * strides_.image : 0; }

  // The block's patches. If any window reaches into the padding, they lie in a padded copy in `buffer`.
  template <typename T>
  Gathered<T> gather(const T* images, const PixelBlock& block, T* buffer) const;

 private:
  int64_t batch_;
  int64_t channels_;
  std::array<ir::Window, 2> windows_;
  std::array<int64_t, 3> shape_;   // Of a whole block: images, rows and columns.
  std::array<int64_t, 3> counts_;  // Of blocks, along the same axes.
  bool padded_;
  PixelStrides strides_;  // In the padded copy, or else in the images.
  std::vector<int64_t> pixels_;
  std::vector<int64_t> taps_;
};

}  // namespace tensormill::cpu
