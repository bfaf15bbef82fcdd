// Winograd's convolution (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").
//
// Along one axis, m outputs of r taps read m + r - 1 inputs. The sum of input * tap * output over them is a product
// of two polynomials, and so equals a sum over m + r - 1 points of one such term each, once all three are transformed.
// Each pass is a derivative of that sum. On both axes and all channels, that leaves one matrix product for each pair
// of points, whose rows (or, for the filter's gradient, terms) are the tiles of m by m outputs.
//
// The transforms would spread an infinity or a NaN over its whole tile, so such a result is computed again directly.
#include <atomic>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {
namespace {

constexpr int64_t kBlockTiles = 48;
constexpr int64_t kSliceChannels = 64;

// The choice of tile assumes two threads at most, so that accuracy does not fall where there are more.
int64_t model_threads(const Usage& usage) { return std::min<int64_t>(usage.threads, 2); }

int64_t point_count(const WinogradTransforms& transforms) {
  const int64_t side = transforms.outputs + transforms.taps - 1;
  return side * side;
}

int64_t tile_count(const ir::Convolution& convolution, const WinogradTransforms& transforms) {
  const auto& [height, width] = convolution.windows;
  return convolution.batch * ceil_div(height.output, transforms.outputs) * ceil_div(width.output, transforms.outputs);
}

// Threads share the tiles, and take them a block at a time, and the output channels a slice at a time. But where the
// tiles are few and the filter large, threads share the slices, and use each as soon as they have transformed it.
struct Plan {
  bool shares_slices;
  int64_t parts;
  int64_t block_tiles;
  int64_t slices;
};

Plan plan_of(const ir::Convolution& convolution, const WinogradTransforms& transforms,
             const MicroKernels<float>& kernels, int64_t max_threads) {
  const int64_t tiles = tile_count(convolution, transforms);
  const int64_t out = convolution.out_channels;
  const int64_t threads = threads_for(
      0.5 * point_count(transforms) * tiles * convolution.in_channels * ceil_div(out, kernels.lanes), max_threads);
  const int64_t slices = ceil_div(out, kSliceChannels);
  if (convolution.pass == ir::Convolution::Pass::kForward && tiles <= 2 * kBlockTiles && 2 * tiles < out) {
    const int64_t even_slices = std::min(round_up(slices, threads), ceil_div(out, kernels.panel_width));
    return {true, std::min(threads, even_slices), tiles, even_slices};
  }
  const int64_t parts = std::min(threads, ceil_div(tiles, kBlockTiles / 4));
  return {false, parts, std::min(kBlockTiles, ceil_div(tiles, parts)), slices};
}

// For a core that starts two multiply-adds in a cycle.
double estimate_cycles(const ir::Convolution& convolution, const WinogradTransforms& transforms,
                       const MicroKernels<float>& kernels, const Usage& usage) {
  constexpr double kTileTransform = 5;  // Each of these is for one vector at one point.
  constexpr double kFilterTransform = 6;
  constexpr double kBytesFromMemory = 4;  // In a cycle. A model's transformed filters together outgrow the caches.

  const Plan plan = plan_of(convolution, transforms, kernels, model_threads(usage));
  const double tiles = ceil_div(tile_count(convolution, transforms), plan.shares_slices ? 1 : plan.parts);
  const double in = ceil_div(convolution.in_channels, kernels.lanes);
  const double out = ceil_div(convolution.out_channels, kernels.lanes * (plan.shares_slices ? plan.parts : 1));
  const double filter = convolution.in_channels * out;
  const double products = usage.reuses_weights
                              ? std::max(0.55 * tiles, kernels.lanes * sizeof(float) / kBytesFromMemory)
                              : 0.55 * tiles + kFilterTransform;
  return point_count(transforms) * (products * filter + kTileTransform * tiles * (in + out));
}

// What both passes do alike.
class Winograd : public TypedContraction<float> {
 protected:
  Winograd(const ir::Convolution& convolution, const PixelStrides& output_strides, const WinogradTransforms& transforms,
           const MicroKernels<float>& kernels, const Usage& usage)
      : TypedContraction(kernels, usage),
        transforms_(transforms),
        convolution_(convolution),
        output_strides_(output_strides),
        points_(point_count(transforms)),
        filter_size_(transforms.taps * transforms.taps * convolution.in_channels * convolution.out_channels),
        plan_(plan_of(convolution, transforms, kernels, usage.threads)),
        slice_stride_(round_up(ceil_div(convolution.out_channels, plan_.slices), kernels.lanes)),
        input_tiles_(multiples(plan_.block_tiles, tile_stride(convolution.in_channels))),
        input_channels_(multiples(convolution.in_channels, 1)),
        input_stride_(odd_lines<float>(input_tiles_.back() + convolution.in_channels)),
        output_stride_(odd_lines<float>(plan_.block_tiles * slice_stride_)),
        filter_stride_(odd_lines<float>(convolution.in_channels * slice_stride_)),
        input_points_(reserve(points_ * input_stride_, plan_.parts)),
        output_points_(reserve(points_ * output_stride_, plan_.parts)),
        direct_(prepare_direct(convolution, output_strides, kernels, {usage.threads})) {
    overlay(direct_->scratch_bytes());
  }

  // Returns whether the result is finite.
  virtual bool try_compute(const float* first, const float* second, float* result, float* scratch) const = 0;

  Range own_share(int64_t total, int64_t part, bool shared) const {
    return shared ? share(total, part, plan_.parts) : Range{0, total};
  }

  // Slices hold whole vectors if they all can, and at least one in any case.
  Range channels_of(int64_t slice) const {
    const int64_t channels = convolution_.out_channels;
    return share(channels, slice, plan_.slices, channels % kernels_.lanes == 0 ? kernels_.lanes : 1);
  }

  // Transforms each of the part's blocks of input tiles, and calls visit(tiles, their points, whether it is the first).
  template <typename Visit>
  void for_each_block(int64_t part, const float* input, float* scratch, const Visit& visit) const {
    const auto& [height, width] = convolution_.windows;
    const int64_t channels = convolution_.in_channels;
    const PixelStrides strides = dense_strides(height.input, width.input, channels);
    const int64_t size = transforms_.outputs + transforms_.taps - 1;
    const Strided<float> points = {input_points_.in(scratch, part), input_stride_};
    const Range tiles = own_share(tile_count(convolution_, transforms_), part, !plan_.shares_slices);
    for (int64_t first = tiles.begin; first < tiles.end; first += plan_.block_tiles) {
      const Range block = {first, std::min(first + plan_.block_tiles, tiles.end)};
      for_each_tile(block, [&](int64_t tile, int64_t image, int64_t top, int64_t left) {
        top -= height.padding;
        left -= width.padding;
        transforms_.from_input({input, strides.at(image, top, left), strides.row, strides.column,
                                inside(top, size, height.input), inside(left, size, width.input)},
                               channels, {points.data + input_tiles_[tile], points.stride});
      });
      visit(block, points, first == tiles.begin);
    }
  }

  // Calls visit(index in the block, its square of the output).
  template <typename T, typename Visit>
  void for_each_output_tile(Range block, T* output, const Visit& visit) const {
    const auto& [height, width] = convolution_.windows;
    for_each_tile(block, [&](int64_t tile, int64_t image, int64_t top, int64_t left) {
      visit(tile, Square<T>{output, output_strides_.at(image, top, left), output_strides_.row, output_strides_.column,
                            inside(top, transforms_.outputs, height.output),
                            inside(left, transforms_.outputs, width.output)});
    });
  }

  // The taps from one input channel to a slice of the output channels.
  template <typename T>
  Square<T> taps_of(T* filter, int64_t channel, int64_t slice) const {
    const int64_t tap_stride = convolution_.in_channels * convolution_.out_channels;
    const Range taps = {0, transforms_.taps};
    return {
        filter, channel * convolution_.out_channels + channels_of(slice).begin, taps.end * tap_stride, tap_stride, taps,
        taps};
  }

  const WinogradTransforms& transforms_;
  ir::Convolution convolution_;
  PixelStrides output_strides_;
  int64_t points_;
  int64_t filter_size_;
  Plan plan_;
  int64_t slice_stride_;
  std::vector<int64_t> input_tiles_;  // Offsets within one point of a block.
  std::vector<int64_t> input_channels_;
  int64_t input_stride_;  // From one point to the next, as are the two below.
  int64_t output_stride_;
  int64_t filter_stride_;
  Buffers input_points_;   // [point, tile, input channel]
  Buffers output_points_;  // [point, tile, output channel in a slice]

 private:
  // The filter's gradient reads down the tiles, which long rows of a round length would put in the same cache sets.
  static int64_t tile_stride(int64_t channels) { return channels < 128 ? channels : odd_lines<float>(channels); }

  // Which of `size` positions from `first` lie in [0, extent).
  static Range inside(int64_t first, int64_t size, int64_t extent) {
    return {std::clamp<int64_t>(-first, 0, size), std::clamp<int64_t>(extent - first, 0, size)};
  }

  // Calls visit(index in the block, image, first output row, first output column).
  template <typename Visit>
  void for_each_tile(Range block, const Visit& visit) const {
    const int64_t down = ceil_div(convolution_.windows[0].output, transforms_.outputs);
    const int64_t across = ceil_div(convolution_.windows[1].output, transforms_.outputs);
    for (int64_t tile = block.begin; tile < block.end; ++tile) {
      visit(tile - block.begin, tile / across / down, tile / across % down * transforms_.outputs,
            tile % across * transforms_.outputs);
    }
  }

  void compute(const float* first, const float* second, float* result, float* scratch) const final {
    if (!try_compute(first, second, result, scratch)) direct_->run(first, second, result, scratch);
  }

  std::unique_ptr<const Contraction> direct_;
};

class Forward final : public Winograd {
 public:
  Forward(const ir::Convolution& convolution, const PixelStrides& output_strides, const WinogradTransforms& transforms,
          const MicroKernels<float>& kernels, const Usage& usage)
      : Winograd(convolution, output_strides, transforms, kernels, usage),
        output_tiles_(multiples(plan_.block_tiles, slice_stride_)),
        slice_size_(points_ * filter_stride_) {
    if (usage.reuses_weights) {
      set_arrangement(points_offset() + plan_.slices * slice_size_,
                      {kWinogradPoints, transforms.outputs, transforms.taps, convolution.in_channels,
                       convolution.out_channels, plan_.slices});
    } else if (plan_.shares_slices) {
      filter_points_ = reserve(slice_size_, plan_.parts);
    } else {
      filter_points_ = reserve(plan_.slices * slice_size_);
    }
  }

 private:
  // An arrangement begins with the filter itself, for computing directly.
  int64_t points_offset() const { return round_up(filter_size_, kAlignment); }

  void arrange_weights(const float* filter, float* arranged) const override {
    std::copy_n(filter, filter_size_, arranged);
    transform_all(filter, arranged + points_offset(), thread_count());
  }

  bool try_compute(const float* input, const float* filter, float* output, float* scratch) const override {
    const bool transforms_each_slice = !is_arranged() && plan_.shares_slices;
    if (!is_arranged() && !transforms_each_slice) transform_all(filter, filter_points_.in(scratch), plan_.parts);
    const float* const all_points = is_arranged() ? filter + points_offset() : filter_points_.in(scratch);
    std::atomic<bool> finite = true;
    parallel_for(plan_.parts, [&](int64_t part) {
      const Range slices = own_share(plan_.slices, part, plan_.shares_slices);
      for_each_block(part, input, scratch, [&](Range block, Strided<float> inputs, bool /*first*/) {
        for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
          float* const own_points = filter_points_.in(scratch, transforms_each_slice ? part : 0);
          if (transforms_each_slice) transform_filter(filter, {0, convolution_.in_channels}, slice, own_points);
          const float* const points = transforms_each_slice ? own_points : all_points + slice * slice_size_;
          if (!convolve(block, channels_of(slice), inputs, points, output_points_.in(scratch, part), output))
            finite = false;
        }
      });
    });
    return finite;
  }

  void transform_all(const float* filter, float* points, int64_t max_threads) const {
    const int64_t parts = threads_for(5.0 * plan_.slices * slice_size_ / kernels_.lanes, max_threads);
    parallel_for(parts, [&](int64_t part) {
      for (int64_t slice = 0; slice < plan_.slices; ++slice) {
        transform_filter(filter, share(convolution_.in_channels, part, parts), slice, points + slice * slice_size_);
      }
    });
  }

  void transform_filter(const float* filter, Range channels, int64_t slice, float* points) const {
    for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
      transforms_.from_filter(taps_of(filter, channel, slice), channels_of(slice).size(),
                              {points + channel * slice_stride_, filter_stride_});
    }
  }

  // One block of tiles to one slice of channels. Returns whether the outputs are finite.
  bool convolve(Range block, Range channels, Strided<float> inputs, const float* filter_points, float* products,
                float* output) const {
    const auto panels_at = [&](int64_t point) {
      return Panels<const float>{filter_points + point * filter_stride_, slice_stride_, kernels_.panel_width};
    };
    for (int64_t point = 0; point < points_; ++point) {
      kernels_.multiply_panels({.a = {inputs.row(point), input_tiles_.data(), input_channels_.data()},
                                .b = panels_at(point),
                                .c = {products + point * output_stride_, output_tiles_.data()},
                                .size = {block.size(), channels.size(), convolution_.in_channels},
                                .upcoming = panels_at(point + 1)});
    }
    bool finite = true;
    for_each_output_tile(block, output + channels.begin, [&](int64_t tile, const Square<float>& square) {
      finite &= transforms_.to_output({products + output_tiles_[tile], output_stride_}, channels.size(), square);
    });
    return finite;
  }

  std::vector<int64_t> output_tiles_;
  int64_t slice_size_;
  Buffers filter_points_;  // [point, input channel, output channel in a slice], for each slice or else each part.
};

class FilterGradient final : public Winograd {
 public:
  FilterGradient(const ir::Convolution& convolution, const PixelStrides& output_strides,
                 const WinogradTransforms& transforms, const MicroKernels<float>& kernels, const Usage& usage)
      : Winograd(convolution, output_strides, transforms, kernels, usage),
        filter_rows_(multiples(convolution.in_channels, slice_stride_)),
        filter_points_(reserve(plan_.slices * points_ * filter_stride_, plan_.parts)),
        partial_sums_(reserve(filter_size_, plan_.parts - 1)) {}

 private:
  bool try_compute(const float* input, const float* output, float* filter, float* scratch) const override {
    std::atomic<bool> finite = true;
    parallel_for(plan_.parts, [&](int64_t part) {
      const float* filter_points = sum_tiles(part, input, output, scratch);
      float* sums = part == 0 ? filter : partial_sums_.in(scratch, part - 1);
      for (int64_t slice = 0; slice < plan_.slices; ++slice) {
        for (int64_t channel = 0; channel < convolution_.in_channels; ++channel) {
          const Strided<const float> points = points_of(filter_points, channel, slice);
          if (!transforms_.to_filter(points, channels_of(slice).size(), taps_of(sums, channel, slice))) finite = false;
        }
      }
    });
    add_partial_sums<float>(kernels_, {partial_sums_.in(scratch), partial_sums_.stride}, plan_.parts - 1, filter_size_,
                            filter, usage_.threads);
    return finite;
  }

  // The taps' place in a transformed filter.
  template <typename T>
  Strided<T> points_of(T* filter_points, int64_t channel, int64_t slice) const {
    return {filter_points + slice * points_ * filter_stride_ + channel * slice_stride_, filter_stride_};
  }

  // The part's share of the transformed filter's gradient.
  const float* sum_tiles(int64_t part, const float* input, const float* output, float* scratch) const {
    float* filter_points = filter_points_.in(scratch, part);
    const Strided<float> outputs = {output_points_.in(scratch, part), output_stride_};
    for_each_block(part, input, scratch, [&](Range block, Strided<float> inputs, bool first) {
      for (int64_t slice = 0; slice < plan_.slices; ++slice) {
        const Range channels = channels_of(slice);
        for_each_output_tile(block, output + channels.begin, [&](int64_t tile, const Square<const float>& square) {
          transforms_.from_output(square, channels.size(), {outputs.data + tile * slice_stride_, outputs.stride});
        });
        for (int64_t point = 0; point < points_; ++point) {
          kernels_.multiply_panels({.a = {inputs.row(point), input_channels_.data(), input_tiles_.data()},
                                    .b = {outputs.row(point), slice_stride_, kernels_.panel_width},
                                    .c = {points_of(filter_points, 0, slice).row(point), filter_rows_.data()},
                                    .size = {convolution_.in_channels, channels.size(), block.size()},
                                    .accumulate = !first});
        }
      }
    });
    return filter_points;
  }

  std::vector<int64_t> filter_rows_;
  Buffers filter_points_;
  Buffers partial_sums_;
};

}  // namespace

const WinogradTransforms* choose_winograd(const ir::Convolution& convolution, const MicroKernels<float>& kernels,
                                          const Usage& usage) {
  if (std::min(convolution.in_channels, convolution.out_channels) < kernels.lanes) return nullptr;
  const auto& [height, width] = convolution.windows;
  const double direct = 0.55 * convolution.batch * height.output * height.taps * width.output * width.taps *
                        convolution.in_channels * ceil_div(convolution.out_channels, kernels.lanes);
  // Accuracy is given up only for a gain worth having.
  constexpr double kMinSavedCycles = 100000;
  double fewest = std::min(0.9 * direct, direct - kMinSavedCycles / usage.slices) / model_threads(usage);
  const WinogradTransforms* best = nullptr;
  for (const WinogradTransforms& transforms : kernels.winograd) {
    const auto fits = [&](const ir::Window& window) {
      // A window of nothing but padding must give an exact zero.
      return window.taps == transforms.taps && window.stride == 1 && window.dilation == 1 &&
             window.padding < window.taps && window.output - window.padding <= window.input;
    };
    if (!fits(height) || !fits(width)) continue;
    // Rounding errors grow with the tile and with the number of channels summed.
    if (point_count(transforms) > 64 && convolution.in_channels > 64) continue;
    const double cycles = estimate_cycles(convolution, transforms, kernels, usage);
    if (cycles >= fewest) continue;
    fewest = cycles;
    best = &transforms;
  }
  return best;
}

std::unique_ptr<const Contraction> prepare_winograd(const ir::Convolution& convolution,
                                                    const PixelStrides& output_strides,
                                                    const WinogradTransforms& transforms,
                                                    const MicroKernels<float>& kernels, const Usage& usage) {
  if (convolution.pass == ir::Convolution::Pass::kForward) {
    return std::make_unique<Forward>(convolution, output_strides, transforms, kernels, usage);
  }
  return std::make_unique<FilterGradient>(convolution, output_strides, transforms, kernels, usage);
}

}  // namespace tensormill::cpu
