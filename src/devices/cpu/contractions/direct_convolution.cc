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

// The filter's gradient reads one channel down the pixels, which a round stride would put in a few cache sets.
int64_t pixel_stride(const ir::Convolution& convolution) {
  const int64_t channels = convolution.in_channels;
  return convolution.pass == ir::Convolution::Pass::kFilterGradient && channels % 32 == 0 ? odd_lines<float>(channels)
                                                                                          : channels;
}

// Threads share the blocks of pixels. Where the filter outweighs the images, they share its panels first.
struct Sharing {
  Sharing(const ir::Convolution& convolution, int64_t lanes, int64_t panel_width, int64_t max_threads)
      : threads(threads_for(
            0.5 * output_pixels(convolution) * patch_size(convolution) * ceil_div(convolution.out_channels, lanes),
            max_threads)),
        channel_parts(output_pixels(convolution) < 2 * convolution.out_channels
                          ? std::gcd(threads, ceil_div(convolution.out_channels, panel_width))
                          : 1),
        patches(convolution.batch, convolution.in_channels, convolution.windows,
                std::min(kBlockPixels, ceil_div(output_pixels(convolution), threads / channel_parts)),
                pixel_stride(convolution)),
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
  Forward(const ir::Convolution& convolution, const PixelStrides& output_strides, const MicroKernels<T>& kernels,
          const Usage& usage)
      : TypedContraction<T>(kernels, usage),
        channels_(convolution.out_channels),
        sharing_(convolution, kernels.lanes, kernels.panel_width, usage.threads),
        output_strides_(output_strides),
        output_rows_(sharing_.patches.pixel_offsets(output_strides)),
        padded_(this->reserve(sharing_.patches.buffer_size(), sharing_.parts())),
        block_(block_of(kernels, patch_size(convolution), channels_)) {
    if (usage.reuses_weights && !lies_as_panels<T>(kernels, {nullptr, channels_, 1}, channels_)) {
      const int64_t depth = patch_size(convolution);
      this->set_arrangement(arranged_size(kernels, depth, channels_), {kPanels, depth, channels_});
    } else {
      packed_ = this->reserve(packed_size(block_), sharing_.parts());
    }
  }

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using TypedContraction<T>::kernels_;

  void arrange_weights(const T* filter, T* arranged) const override {
    arrange_panels(kernels_, {filter, channels_, 1}, sharing_.patches.patch_size(), channels_, arranged);
  }

  void compute(const T* input, const T* filter, T* output, T* scratch) const override {
    const Patches& patches = sharing_.patches;
    const RightOperand<T> weights =
        this->is_arranged() ? RightOperand<T>{.ready = panels_in(kernels_, filter, patches.patch_size(), channels_)}
                            : RightOperand<T>{{filter, channels_, 1}};
    parallel_for(sharing_.parts(), [&](int64_t part) {
      const Range blocks = share(patches.block_count(), part / sharing_.channel_parts, sharing_.pixel_parts);
      const Range channels =
          share(channels_, part % sharing_.channel_parts, sharing_.channel_parts, kernels_.panel_width);
      for (int64_t index = blocks.begin; index < blocks.end; ++index) {
        const PixelBlock block = patches.block(index);
        multiply(kernels_,
                 {.a = patches.gather(input, block, padded_.in(scratch, part)),
                  .b = weights.from(0, channels.begin, kernels_.panel_width),
                  .c = {output + output_strides_.of(block) + channels.begin, output_rows_.data()},
                  .size = {block.size(), channels.size(), patches.patch_size()}},
                 block_, packed_.in(scratch, part));
      }
    });
  }

  int64_t channels_;
  Sharing sharing_;
  PixelStrides output_strides_;
  std::vector<int64_t> output_rows_;
  Buffers padded_;
  Extents block_;
  Buffers packed_;
};

// Output channels too few to fill a vector, as in the gradient of an image: inner products along the rows of taps.
template <typename T>
class NarrowForward final : public TypedContraction<T> {
 public:
  static bool suits(const ir::Convolution& convolution, int64_t lanes) {
    const ir::Window& width = convolution.windows[1];
    return 2 * convolution.out_channels <= lanes && width.dilation == 1 &&
           width.taps * convolution.in_channels >= 2 * lanes;
  }

  NarrowForward(const ir::Convolution& convolution, const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                const Usage& usage)
      : TypedContraction<T>(kernels, usage),
        convolution_(convolution),
        sharing_(convolution, kernels.lanes, kernels.panel_width, usage.threads),
        output_strides_(output_strides),
        output_rows_(sharing_.patches.pixel_offsets(output_strides)),
        padded_(this->reserve(sharing_.patches.buffer_size(), sharing_.pixel_parts)),
        transposed_filter_(this->reserve(patch_size(convolution) * convolution.out_channels, sharing_.pixel_parts)) {}

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using TypedContraction<T>::kernels_;

  void compute(const T* input, const T* filter, T* output, T* scratch) const override {
    const Patches& patches = sharing_.patches;
    const int64_t out = convolution_.out_channels;
    const int64_t runs = convolution_.windows[0].taps;
    const int64_t run_size = patches.patch_size() / runs;
    parallel_for(sharing_.pixel_parts, [&](int64_t part) {
      const Strided<T> transposed = {transposed_filter_.in(scratch, part), patches.patch_size()};
      kernels_.transpose({filter, out}, patches.patch_size(), out, transposed);
      const Range blocks = share(patches.block_count(), part, sharing_.pixel_parts);
      for (int64_t index = blocks.begin; index < blocks.end; ++index) {
        const PixelBlock block = patches.block(index);
        const Gathered<T> a = patches.gather(input, block, padded_.in(scratch, part));
        for (int64_t pixel = 0; pixel < block.size(); pixel += block.columns.size()) {
          kernels_.inner_products(
              {.a = {a.data + a.rows[pixel], convolution_.windows[1].stride * convolution_.in_channels},
               .b = {transposed.data, transposed.stride},
               .c = {output + output_strides_.of(block) + output_rows_[pixel], output_strides_.column},
               .c_column_stride = 1,
               .size = {block.columns.size(), out, run_size},
               .runs = runs,
               .run_stride = runs > 1 ? a.columns[run_size] : 0});
        }
      }
    });
  }

  ir::Convolution convolution_;
  Sharing sharing_;
  PixelStrides output_strides_;
  std::vector<int64_t> output_rows_;
  Buffers padded_;
  Buffers transposed_filter_;
};

template <typename T>
class FilterGradient final : public TypedContraction<T> {
 public:
  FilterGradient(const ir::Convolution& convolution, const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                 const Usage& usage)
      : TypedContraction<T>(kernels, usage),
        channels_(convolution.out_channels),
        sharing_(convolution, kernels.lanes, kernels.panel_width, usage.threads),
        output_strides_(output_strides),
        filter_rows_(multiples(patch_size(convolution), channels_)),
        padded_(this->reserve(sharing_.patches.buffer_size(), sharing_.parts())),
        block_(block_of(kernels, sharing_.patches.pixels_in_block(), channels_, kBlockDepth / 2)),
        packed_(this->reserve(packed_size(block_), sharing_.parts())),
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
                  .b = {{output + output_strides_.of(block) + channels.begin, channels_, 1}},
                  .c = {sums + channels.begin, filter_rows_.data()},
                  .size = {patches.patch_size(), channels.size(), block.size()},
                  .accumulate = index > blocks.begin},
                 block_, packed_.in(scratch, part));
      }
    });
    add_partial_sums<T>(kernels_, {partial_sums_.in(scratch), partial_sums_.stride}, sharing_.pixel_parts - 1,
                        patches.patch_size() * channels_, filter, this->usage_.threads);
  }

  int64_t channels_;
  Sharing sharing_;
  PixelStrides output_strides_;
  std::vector<int64_t> filter_rows_;
  Buffers padded_;
  Extents block_;
  Buffers packed_;
  Buffers partial_sums_;
};

}  // namespace

template <typename T>
std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution& convolution,
                                                  const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                                                  const Usage& usage) {
  if (convolution.pass == ir::Convolution::Pass::kFilterGradient) {
    return std::make_unique<FilterGradient<T>>(convolution, output_strides, kernels, usage);
  }
  if (NarrowForward<T>::suits(convolution, kernels.lanes)) {
    return std::make_unique<NarrowForward<T>>(convolution, output_strides, kernels, usage);
  }
  return std::make_unique<Forward<T>>(convolution, output_strides, kernels, usage);
}

template std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution&, const PixelStrides&,
                                                           const MicroKernels<float>&, const Usage&);
template std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution&, const PixelStrides&,
                                                           const MicroKernels<double>&, const Usage&);

}  // namespace tensormill::cpu
