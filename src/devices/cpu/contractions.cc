#include "devices/cpu/contractions.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "devices/cpu/contractions/algorithms.h"

namespace tensormill::cpu {
namespace {

template <typename Prepare>
std::unique_ptr<const Contraction> with_best_kernels(DType dtype, const Prepare& prepare) {
  const InstructionSet& best = *instruction_sets().front();
  if (dtype == DType::kFloat32) return prepare(best.float32);
  if (dtype == DType::kFloat64) return prepare(best.float64);
  throw internal_error("the CPU's contractions take only float32 and float64");
}

bool is_pointwise(const ir::Window& window) {
  return window.taps == 1 && window.stride == 1 && window.padding == 0 && window.input == window.output;
}

// A window that covers the innermost axis exactly lies in memory as more channels do, in the input and the filter.
// Text models convolve [words, embedding, 1] like that, and one channel would leave the vectors all but empty.
ir::Convolution with_covered_axes_as_channels(ir::Convolution convolution) {
  for (const int axis : {1, 0}) {
    ir::Window& window = convolution.windows[axis];
    if (window.taps != window.input || window.output != 1 || window.padding != 0 || window.dilation != 1) break;
    convolution.in_channels *= std::exchange(window, {}).taps;
  }
  return convolution;
}

ir::Dot pointwise_as_dot(const ir::Convolution& convolution) {
  const int64_t pixels = convolution.batch * convolution.windows[0].input * convolution.windows[1].input;
  const int64_t in = convolution.in_channels;
  const int64_t out = convolution.out_channels;
  if (convolution.pass == ir::Convolution::Pass::kForward) return {.m = pixels, .n = out, .k = in};
  if (convolution.pass == ir::Convolution::Pass::kInputGradient) {
    return {.m = pixels, .n = in, .k = out, .transpose_b = true};
  }
  return {.m = in, .n = out, .k = pixels, .transpose_a = true};
}

}  // namespace

std::vector<const InstructionSet*> instruction_sets() {
  std::vector<const InstructionSet*> sets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) sets.push_back(&kAvx512);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&kAvx2);
#endif
  sets.push_back(&kBaseline);
  return sets;
}

template <typename T>
std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution& given, const MicroKernels<T>& kernels) {
  const ir::Convolution convolution = with_covered_axes_as_channels(given);
  const auto& [height, width] = convolution.windows;
  if (is_pointwise(height) && is_pointwise(width)) return prepare_dot(pointwise_as_dot(convolution), kernels);
  if (convolution.pass == ir::Convolution::Pass::kInputGradient) return prepare_input_gradient(convolution, kernels);
  return prepare_windowed(convolution, dense_strides(height.output, width.output, convolution.out_channels), kernels);
}

template <typename T>
std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution& convolution,
                                                    const PixelStrides& output_strides,
                                                    const MicroKernels<T>& kernels) {
  if constexpr (std::is_same_v<T, float>) {
    const WinogradTransforms* transforms = choose_winograd(convolution, kernels);
    if (transforms != nullptr) return prepare_winograd(convolution, output_strides, *transforms, kernels);
  }
  return prepare_direct(convolution, output_strides, kernels);
}

template std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution&, const PixelStrides&,
                                                             const MicroKernels<float>&);
template std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution&, const PixelStrides&,
                                                             const MicroKernels<double>&);
template std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution&, const MicroKernels<float>&);
template std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution&, const MicroKernels<double>&);

std::unique_ptr<const Contraction> prepare(const ir::Dot& dot, DType dtype) {
  return with_best_kernels(dtype, [&](const auto& kernels) { return prepare_dot(dot, kernels); });
}

std::unique_ptr<const Contraction> prepare(const ir::Convolution& convolution, DType dtype) {
  return with_best_kernels(dtype, [&](const auto& kernels) { return prepare_convolution(convolution, kernels); });
}

}  // namespace tensormill::cpu
