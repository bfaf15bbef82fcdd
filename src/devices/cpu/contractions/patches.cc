#include "devices/cpu/contractions/patches.h"

#include "base/error.h"

namespace tensormill::cpu {
namespace {

constexpr double kMaxPaddedElements = 1e11;

// The inputs that the windows of these outputs span, padding included.
Range reach(const ir::Window& window, Range outputs) {
  return {outputs.begin * window.stride - window.padding,
          (outputs.end - 1) * window.stride + (window.taps - 1) * window.dilation - window.padding + 1};
}

bool reads_padding(const ir::Window& window) {
  const Range inputs = reach(window, {0, window.output});
  return inputs.begin < 0 || inputs.end > window.input;
}

std::vector<int64_t> box_offsets(const std::array<int64_t, 3>& shape, const std::array<int64_t, 3>& strides) {
  std::vector<int64_t> offsets(shape[0] * shape[1] * shape[2]);
  auto next = offsets.begin();
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      for (int64_t k = 0; k < shape[2]; ++k) *next++ = i * strides[0] + j * strides[1] + k * strides[2];
    }
  }
  return offsets;
}

}  // namespace

Patches::Patches(int64_t batch, int64_t channels, const std::array<ir::Window, 2>& windows, int64_t block_pixels,
                 int64_t pixel_stride)
    : batch_(batch),
      channels_(channels),
      windows_(windows),
      padded_(reads_padding(windows[0]) || reads_padding(windows[1])) {
  const auto& [height, width] = windows;
  shape_ = {even_block(batch, block_pixels / (height.output * width.output)),
            even_block(height.output, block_pixels / width.output), even_block(width.output, block_pixels)};
  counts_ = {ceil_div(batch, shape_[0]), ceil_div(height.output, shape_[1]), ceil_div(width.output, shape_[2])};

  const int64_t rows = padded_ ? reach(height, {0, shape_[1]}).size() : height.input;
  const int64_t columns = padded_ ? reach(width, {0, shape_[2]}).size() : width.input;
  if (padded_ && 1.0 * shape_[0] * rows * columns * channels > kMaxPaddedElements) {
    throw resource_exhausted("a convolution's windows span {} by {} padded pixels, which is too many", rows, columns);
  }
  strides_ = dense_strides(rows, columns, padded_ ? pixel_stride : channels);
  pixels_ = pixel_offsets({strides_.image, strides_.row * height.stride, strides_.column * width.stride});
  taps_ = box_offsets({height.taps, width.taps, channels},
                      {strides_.row * height.dilation, strides_.column * width.dilation, 1});
}

PixelBlock Patches::block(int64_t index) const {
  const auto range = [&](int axis, int64_t position, int64_t total) {
    return Range{position * shape_[axis], std::min((position + 1) * shape_[axis], total)};
  };
  return {range(0, index / counts_[2] / counts_[1], batch_),
          range(1, index / counts_[2] % counts_[1], windows_[0].output),
          range(2, index % counts_[2], windows_[1].output)};
}

std::vector<int64_t> Patches::pixel_offsets(const PixelStrides& strides) const {
  return box_offsets(shape_, {strides.image, strides.row, strides.column});
}

template <typename T>
Gathered<T> Patches::gather(const T* images, const PixelBlock& block, T* buffer) const {
  const auto& [height, width] = windows_;
  const Range rows = reach(height, block.rows);
  const Range columns = reach(width, block.columns);
  if (!padded_) return {images + strides_.of({block.images, rows, columns}), pixels_.data(), taps_.data()};

  const Range inside = {std::max<int64_t>(columns.begin, 0), std::min(columns.end, width.input)};
  for (int64_t image = 0; image < block.images.size(); ++image) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      T* to = buffer + image * strides_.image + (row - rows.begin) * strides_.row;
      T* const end = to + columns.size() * strides_.column;
      if (row >= 0 && row < height.input && inside.size() > 0) {
        const int64_t pixel = ((block.images.begin + image) * height.input + row) * width.input + inside.begin;
        to = std::fill_n(to, (inside.begin - columns.begin) * strides_.column, T{});
        const int64_t run = strides_.column == channels_ ? inside.size() : 1;  // Of pixels that lie together in both.
        for (int64_t i = 0; i < inside.size(); i += run, to += run * strides_.column) {
          std::copy_n(images + (pixel + i) * channels_, run * channels_, to);
        }
      }
      std::fill(to, end, T{});
    }
  }
  return {buffer, pixels_.data(), taps_.data()};
}

template Gathered<float> Patches::gather(const float*, const PixelBlock&, float*) const;
template Gathered<double> Patches::gather(const double*, const PixelBlock&, double*) const;

}  // namespace tensormill::cpu
