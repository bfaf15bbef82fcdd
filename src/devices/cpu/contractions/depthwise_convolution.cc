// Convolutions of each channel apart. Padding is never stored: near a border, a window just has fewer taps.
#include <vector>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {
namespace {

// Neighbouring outputs along one axis, whose windows all have the same taps inside the input.
struct Run {
  Range outputs;
  Range taps;
};

Range taps_inside(const ir::Window& window, int64_t output) {
  const int64_t first = output * window.stride - window.padding;
  const auto taps_before = [&](int64_t position) {
    return std::min(ceil_div(std::max<int64_t>(position - first, 0), window.dilation), window.taps);
  };
  return {taps_before(0), taps_before(window.input)};
}

std::vector<Run> runs_of(const ir::Window& window) {
  std::vector<Run> runs;
  for (int64_t output = 0; output < window.output; ++output) {
    const Range taps = taps_inside(window, output);
    if (runs.empty() || runs.back().taps.begin != taps.begin || runs.back().taps.end != taps.end) {
      runs.push_back({{output, output}, taps});
    }
    ++runs.back().outputs.end;
  }
  return runs;
}

template <typename T>
class Depthwise final : public TypedContraction<T> {
 public:
  Depthwise(const ir::Convolution& convolution, const PixelStrides& output_strides, const MicroKernels<T>& kernels,
            const Usage& usage)
      : TypedContraction<T>(kernels, usage),
        convolution_(convolution),
        output_strides_(output_strides),
        runs_(runs_of(convolution.windows[1])),
        filter_size_(convolution.windows[0].taps * convolution.windows[1].taps * convolution.in_channels),
        rows_(convolution.batch * convolution.windows[0].output),
        parts_(std::min(rows_, threads_for(0.7 * rows_ * convolution.windows[1].output * filter_size_ / kernels.lanes,
                                           usage.threads))),
        partial_sums_(this->reserve(is_forward() ? 0 : filter_size_, parts_ - 1)) {}

 private:
  using Axis = typename ChannelProducts<T>::Axis;
  using TypedContraction<T>::kernels_;

  bool is_forward() const { return convolution_.pass == ir::Convolution::Pass::kForward; }

  void compute(const T* input, const T* second, T* result, T* scratch) const override {
    const int64_t skipped = this->usage_.starts_at_given_row ? *reinterpret_cast<const int64_t*>(scratch) : 0;
    parallel_for(parts_, [&](int64_t part) {
      T* const own = is_forward() || part == 0 ? result : partial_sums_.in(scratch, part - 1);
      if (!is_forward()) std::fill_n(own, filter_size_, T{});
      const Range rows = share(rows_, part, parts_);
      for (int64_t row = rows.begin; row < rows.end; ++row) compute_row(row, skipped, input, second, own);
    });
    if (is_forward()) return;
    add_partial_sums<T>(kernels_, {partial_sums_.in(scratch), partial_sums_.stride}, parts_ - 1, filter_size_, result,
                        this->usage_.threads);
  }

  // The result lacks the first `skipped` rows.
  void compute_row(int64_t row, int64_t skipped, const T* input, const T* second, T* result) const {
    const auto& [height, width] = convolution_.windows;
    const int64_t channels = convolution_.in_channels;
    const PixelStrides pixels = dense_strides(height.input, width.input, channels);
    const int64_t image = row / height.output;
    const int64_t y = row % height.output;
    const Range tap_rows = taps_inside(height, skipped + y);
    const int64_t top = (skipped + y) * height.stride + tap_rows.begin * height.dilation - height.padding;
    for (const auto& [outputs, taps] : runs_) {
      const int64_t output = output_strides_.at(image, y, outputs.begin);
      const Axis windows = {outputs.size(), width.stride * channels, output_strides_.column};
      if (tap_rows.size() == 0 || taps.size() == 0) {
        if (is_forward())
          kernels_.multiply_channels(
              {input, second, result + output, channels, {windows.count, 0, windows.other_stride}});
        continue;
      }
      const int64_t left = outputs.begin * width.stride + taps.begin * width.dilation - width.padding;
      const T* const first = input + pixels.at(image, top, left);
      const int64_t tap = (tap_rows.begin * width.taps + taps.begin) * channels;
      const Axis down = {tap_rows.size(), height.dilation * pixels.row, width.taps * channels};
      const Axis across = {taps.size(), width.dilation * channels, channels};
      if (is_forward()) {
        kernels_.multiply_channels({first, second + tap, result + output, channels, windows, {down, across}});
        continue;
      }
      for (int64_t i = 0; i < down.count; ++i) {
        kernels_.multiply_channels({first + i * down.a_stride,
                                    second + output,
                                    result + tap + i * down.other_stride,
                                    channels,
                                    across,
                                    {Axis{1}, windows},
                                    true});
      }
    }
  }

  ir::Convolution convolution_;
  PixelStrides output_strides_;
  std::vector<Run> runs_;  // Along a row.
  int64_t filter_size_;
  int64_t rows_;  // Of all the output images.
  int64_t parts_;
  typename TypedContraction<T>::Buffers partial_sums_;
};

}  // namespace

template <typename T>
std::unique_ptr<const Contraction> prepare_depthwise(const ir::Convolution& convolution,
                                                     const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                                                     const Usage& usage) {
  return std::make_unique<Depthwise<T>>(convolution, output_strides, kernels, usage);
}

template std::unique_ptr<const Contraction> prepare_depthwise(const ir::Convolution&, const PixelStrides&,
                                                              const MicroKernels<float>&, const Usage&);
template std::unique_ptr<const Contraction> prepare_depthwise(const ir::Convolution&, const PixelStrides&,
                                                              const MicroKernels<double>&, const Usage&);

}  // namespace tensormill::cpu
