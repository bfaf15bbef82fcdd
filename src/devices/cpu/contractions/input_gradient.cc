// The gradient of a convolution's input, as forward convolutions of the output's gradient.
#include <numeric>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {
namespace {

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
  InputGradient(const ir::Convolution& convolution, const MicroKernels<T>& kernels, const Usage& usage)
      : TypedContraction<T>(kernels, usage), convolution_(convolution) {
    const auto& [height, width] = convolution.windows;
    const PixelStrides input = dense_strides(height.input, width.input, convolution.in_channels);
    const PixelStrides strides = {input.image, input.row * height.stride, input.column * width.stride};
    int64_t pixels = 0;
    size_t forward_bytes = 0;
    int64_t arranged_size = 0;
    Dims form = {kReversedFilter, convolution.in_channels, convolution.weights_in_tap(), width.taps};
    for (const Phase& rows : phases_of(height)) {
      for (const Phase& columns : phases_of(width)) {
        const ir::Convolution reversed = {.batch = convolution.batch,
                                          .in_channels = convolution.out_channels,
                                          .out_channels = convolution.in_channels,
                                          .windows = {rows.window, columns.window},
                                          .is_depthwise = convolution.is_depthwise};
        Piece& piece = pieces_.emplace_back(Piece{rows, columns, rows.first * input.row + columns.first * input.column,
                                                  prepare_windowed(reversed, strides, kernels, usage)});
        pixels += convolution.batch * rows.window.output * columns.window.output;
        forward_bytes = std::max(forward_bytes, piece.forward->scratch_bytes());

        const Arrangement& own = piece.forward->arrangement();
        piece.reversed = arranged_size;
        arranged_size += round_up(piece.taps() * convolution.weights_in_tap(), kAlignment);
        piece.arranged = own.bytes > 0 ? arranged_size : piece.reversed;
        arranged_size += static_cast<int64_t>(own.bytes / sizeof(T));
        form.insert(form.end(), {rows.last_tap, rows.tap_step, columns.last_tap, columns.tap_step, arranged_size});
        form.insert(form.end(), own.form.begin(), own.form.end());
      }
    }
    if (pixels < convolution.batch * height.input * width.input) cleared_size_ = convolution.batch * input.image;
    if (usage.reuses_weights) {
      this->set_arrangement(arranged_size, std::move(form));
    } else {
      reversed_filter_ = this->reserve(height.taps * width.taps * convolution.weights_in_tap());
    }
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

    // Where an arrangement holds its taps in reverse, and the form that `forward` takes them in.
    int64_t reversed = 0;
    int64_t arranged = 0;

    int64_t taps() const { return rows.window.taps * columns.window.taps; }
  };

  void arrange_weights(const T* filter, T* arranged) const override {
    for (const Piece& piece : pieces_) {
      reverse_filter(piece, filter, arranged + piece.reversed);
      if (piece.arranged != piece.reversed)
        piece.forward->arrange(arranged + piece.reversed, arranged + piece.arranged);
    }
  }

  void compute(const T* output, const T* filter, T* input, T* scratch) const override {
    if (cleared_size_ > 0) {
      const int64_t parts = threads_for(2.0 * cleared_size_ / kernels_.lanes, this->usage_.threads);
      parallel_for(parts, [&](int64_t part) {
        const Range range = share(cleared_size_, part, parts);
        std::fill_n(input + range.begin, range.size(), T{});
      });
    }
    for (const Piece& piece : pieces_) {
      if (!this->is_arranged()) reverse_filter(piece, filter, reversed_filter_.in(scratch));
      const T* const reversed = this->is_arranged() ? filter + piece.arranged : reversed_filter_.in(scratch);
      piece.forward->run(output, reversed, input + piece.offset, forward_scratch_.in(scratch));
    }
  }

  void reverse_filter(const Piece& piece, const T* filter, T* reversed) const {
    const int64_t in = convolution_.in_channels;
    const int64_t out = convolution_.weights_in_tap() / in;
    const int64_t taps = piece.taps();
    const int64_t parts = std::min(taps, threads_for(3.0 * taps * in * out / kernels_.lanes, thread_count()));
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
std::unique_ptr<const Contraction> prepare_input_gradient(const ir::Convolution& convolution,
                                                          const MicroKernels<T>& kernels, const Usage& usage) {
  return std::make_unique<InputGradient<T>>(convolution, kernels, usage);
}

template std::unique_ptr<const Contraction> prepare_input_gradient(const ir::Convolution&, const MicroKernels<float>&,
                                                                   const Usage&);
template std::unique_ptr<const Contraction> prepare_input_gradient(const ir::Convolution&, const MicroKernels<double>&,
                                                                   const Usage&);

}  // namespace tensormill::cpu
