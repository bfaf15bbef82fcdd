// Convolutions as products with the matrix of patches: patches times filter, or patches' times output gradient.
#include <numeric>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"
#include "devices/cpu/contractions/patches.h"

namespace tensormill::cpu {
namespace {

constexpr int64_t kBlockPixels = 512;

int64_t output_pixels(const ir::Convolution& convolution) {
  return convolution.batch * convolution.windows[0].output * convolution.windows[1].output;
}

int64_t patch_size(const ir::Convolution& convolution) {
  return convolution.windows[0].taps * convolution.windows[1].taps * convolution.in_channels;
}

PixelStrides dense_strides(int64_t height, int64_t width, int64_t channels) {
  return {height * width * channels, width * channels, channels};
}

PixelStrides output_strides(const ir::Convolution& convolution) {
  return dense_strides(convolution.windows[0].output, convolution.windows[1].output, convolution.out_channels);
}

// Threads share the blocks of pixels. Where the filter outweighs the images, they share its panels first.
struct Sharing {
  Sharing(const ir::Convolution& convolution, int64_t lanes, int64_t panel_width)
      : threads(threads_for(0.5 * output_pixels(convolution) * patch_size(convolution) *
                            ceil_div(convolution.out_channels, lanes))),
        channel_parts(output_pixels(convolution) < 2 * convolution.out_channels
                          ? std::gcd(threads, ceil_div(convolution.out_channels, panel_width))
                          : 1),
        patches(convolution.batch, convolution.in_channels, convolution.windows,
                std::min(kBlockPixels, ceil_div(output_pixels(convolution), threads / channel_parts))),
        pixel_parts(std::min(threads / channel_parts, patches.block_count())) {}

  int64_t parts() const { return pixel_parts * channel_parts; }

  int64_t threads;
  int64_t channel_parts;
  Patches patches;
  int64_t pixel_parts;
};

template <typename T>
class Forward final : public TypedContraction<T> {
 public:
  Forward(const ir::Convolution& convolution, const PixelStrides& output_strides, const MicroKernels<T>& kernels)
      : TypedContraction<T>(kernels),
        channels_(convolution.out_channels),
        sharing_(convolution, kernels.lanes, kernels.panel_width),
        output_strides_(output_strides),
        output_rows_(sharing_.patches.pixel_offsets(output_strides)),
        padded_(this->reserve(sharing_.patches.buffer_size(), sharing_.parts())),
        panel_(this->reserve(panel_size(kernels, patch_size(convolution)), sharing_.parts())) {}

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using TypedContraction<T>::kernels_;

  void compute(const T* input, const T* filter, T* output, T* scratch) const override {
    const Patches& patches = sharing_.patches;
    parallel_for(sharing_.parts(), [&](int64_t part) {
      const Range blocks = share(patches.block_count(), part / sharing_.channel_parts, sharing_.pixel_parts);
      const Range channels =
          share(channels_, part % sharing_.channel_parts, sharing_.channel_parts, kernels_.panel_width);
      for (int64_t index = blocks.begin; index < blocks.end; ++index) {
        const PixelBlock block = patches.block(index);
        multiply(kernels_,
                 {.a = patches.gather(input, block, padded_.in(scratch, part)),
                  .b = {filter + channels.begin, channels_, 1},
                  .c = {output + output_strides_.of(block) + channels.begin, output_rows_.data()},
                  .size = {block.size(), channels.size(), patches.patch_size()}},
                 panel_.in(scratch, part));
      }
    });
  }

  int64_t channels_;
  Sharing sharing_;
  PixelStrides output_strides_;
  std::vector<int64_t> output_rows_;
  Buffers padded_;
  Buffers panel_;
};

template <typename T>
class FilterGradient final : public TypedContraction<T> {
 public:
  FilterGradient(const ir::Convolution& convolution, const MicroKernels<T>& kernels)
      : TypedContraction<T>(kernels),
        channels_(convolution.out_channels),
        sharing_(convolution, kernels.lanes, kernels.panel_width),
        output_strides_(output_strides(convolution)),
        filter_rows_(multiples(patch_size(convolution), channels_)),
        padded_(this->reserve(sharing_.patches.buffer_size(), sharing_.parts())),
        panel_(this->reserve(panel_size(kernels, sharing_.patches.pixels_in_block()), sharing_.parts())),
        partial_sums_(this->reserve(patch_size(convolution) * channels_, sharing_.pixel_parts - 1)) {}

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using TypedContraction<T>::kernels_;

  void compute(const T* input, const T* output, T* filter, T* scratch) const override {
    const Patches& patches = sharing_.patches;
    parallel_for(sharing_.parts(), [&](int64_t part) {
      const int64_t pixel_part = part / sharing_.channel_parts;
      const Range blocks = share(patches.block_count(), pixel_part, sharing_.pixel_parts);
      const Range channels =
          share(channels_, part % sharing_.channel_parts, sharing_.channel_parts, kernels_.panel_width);
      T* sums = pixel_part == 0 ? filter : partial_sums_.in(scratch, pixel_part - 1);
      for (int64_t index = blocks.begin; index < blocks.end; ++index) {
        const PixelBlock block = patches.block(index);
        const Gathered<T> a = patches.gather(input, block, padded_.in(scratch, part));
        multiply(kernels_,
                 {.a = {a.data, a.columns, a.rows},
                  .b = {output + output_strides_.of(block) + channels.begin, channels_, 1},
                  .c = {sums + channels.begin, filter_rows_.data()},
                  .size = {patches.patch_size(), channels.size(), block.size()},
                  .accumulate = index > blocks.begin},
                 panel_.in(scratch, part));
      }
    });
    add_partial_sums<T>(kernels_, {partial_sums_.in(scratch), partial_sums_.stride}, sharing_.pixel_parts - 1,
                        patches.patch_size() * channels_, filter);
  }

  int64_t channels_;
  Sharing sharing_;
  PixelStrides output_strides_;
  std::vector<int64_t> filter_rows_;
  Buffers padded_;
  Buffers panel_;
  Buffers partial_sums_;
};

// The inputs first, first + stride, ... along one axis all meet the same taps. Their gradient is a convolution of the
// output gradient with those taps in reverse, at stride 1, so no multiplication is spent on the gaps between outputs.
struct Phase {
  int64_t first;
  int64_t last_tap;
  int64_t tap_step;
  ir::Window window;
};

// The phases that some tap meets.
std::vector<Phase> phases_of(const ir::Window& window) {
  const int64_t common = std::gcd(window.stride, window.dilation);
  const int64_t tap_step = window.stride / common;
  std::vector<Phase> phases;
  for (int64_t tap = std::max<int64_t>(window.taps - tap_step, 0); tap < window.taps; ++tap) {
    const int64_t shift = tap * window.dilation - window.padding;
    const int64_t first = (shift % window.stride + window.stride) % window.stride;
    if (first >= window.input) continue;
    phases.push_back({first, tap, tap_step,
                      ir::Window{.input = window.output,
                                 .output = ceil_div(window.input - first, window.stride),
                                 .taps = tap / tap_step + 1,
                                 .dilation = window.dilation / common,
                                 .padding = (shift - first) / window.stride}});
  }
  return phases;
}

template <typename T>
class InputGradient final : public TypedContraction<T> {
 public:
  InputGradient(const ir::Convolution& convolution, const MicroKernels<T>& kernels)
      : TypedContraction<T>(kernels), convolution_(convolution) {
    const auto& [height, width] = convolution.windows;
    const PixelStrides input = dense_strides(height.input, width.input, convolution.in_channels);
    const PixelStrides strides = {input.image, input.row * height.stride, input.column * width.stride};
    int64_t pixels = 0;
    size_t forward_bytes = 0;
    for (const Phase& rows : phases_of(height)) {
      for (const Phase& columns : phases_of(width)) {
        const ir::Convolution reversed = {.batch = convolution.batch,
                                          .in_channels = convolution.out_channels,
                                          .out_channels = convolution.in_channels,
                                          .windows = {rows.window, columns.window}};
        pieces_.push_back({rows, columns, rows.first * input.row + columns.first * input.column,
                           std::make_unique<Forward<T>>(reversed, strides, kernels)});
        pixels += output_pixels(reversed);
        forward_bytes = std::max(forward_bytes, pieces_.back().forward->scratch_bytes());
      }
    }
    if (pixels < convolution.batch * height.input * width.input) cleared_size_ = convolution.batch * input.image;
    reversed_filter_ = this->reserve(patch_size(convolution) * convolution.out_channels);
    forward_scratch_ = this->reserve(forward_bytes / sizeof(T));
  }

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using TypedContraction<T>::kernels_;

  struct Piece {
    Phase rows;
    Phase columns;
    int64_t offset;
    std::unique_ptr<const Contraction> forward;
  };

  void compute(const T* output, const T* filter, T* input, T* scratch) const override {
    if (cleared_size_ > 0) {
      const int64_t parts = threads_for(2.0 * cleared_size_ / kernels_.lanes);
      parallel_for(parts, [&](int64_t part) {
        const Range range = share(cleared_size_, part, parts);
        std::fill_n(input + range.begin, range.size(), T{});
      });
    }
    for (const Piece& piece : pieces_) {
      reverse_filter(piece, filter, reversed_filter_.in(scratch));
      piece.forward->run(output, reversed_filter_.in(scratch), input + piece.offset, forward_scratch_.in(scratch));
    }
  }

  void reverse_filter(const Piece& piece, const T* filter, T* reversed) const {
    const int64_t in = convolution_.in_channels;
    const int64_t out = convolution_.out_channels;
    const int64_t taps = piece.rows.window.taps * piece.columns.window.taps;
    const int64_t parts = std::min(taps, threads_for(3.0 * taps * in * out / kernels_.lanes));
    parallel_for(parts, [&](int64_t part) {
      const Range range = share(taps, part, parts);
      for (int64_t tap = range.begin; tap < range.end; ++tap) {
        const int64_t row = piece.rows.last_tap - tap / piece.columns.window.taps * piece.rows.tap_step;
        const int64_t column = piece.columns.last_tap - tap % piece.columns.window.taps * piece.columns.tap_step;
        kernels_.transpose({filter + (row * convolution_.windows[1].taps + column) * in * out, out}, in, out,
                           {reversed + tap * in * out, in});
      }
    });
  }

  ir::Convolution convolution_;
  std::vector<Piece> pieces_;
  int64_t cleared_size_ = 0;  // The whole input, if no tap meets some of it.
  Buffers reversed_filter_;
  Buffers forward_scratch_;
};

}  // namespace

template <typename T>
std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution& convolution, const MicroKernels<T>& kernels) {
  using enum ir::Convolution::Pass;
  if (convolution.pass == kInputGradient) return std::make_unique<InputGradient<T>>(convolution, kernels);
  if (convolution.pass == kFilterGradient) return std::make_unique<FilterGradient<T>>(convolution, kernels);
  return std::make_unique<Forward<T>>(convolution, output_strides(convolution), kernels);
}

template std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution&, const MicroKernels<float>&);
template std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution&, const MicroKernels<double>&);

}  // namespace tensormill::cpu
